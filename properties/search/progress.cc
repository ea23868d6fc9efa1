#include "properties/search/progress.h"

#include <absl/strings/str_format.h>

#include <utility>

namespace kvproof::search {

void Progress::show(const std::string& text) {
  if (terminal_ == nullptr || seconds() - shown_at_ < 0.1) return;
  shown_at_ = seconds();
  *terminal_ << absl::StrFormat("\r%5.0f s  %s\x1b[K", shown_at_, text) << std::flush;
}

void Progress::erase() {
  if (std::exchange(shown_at_, 0) > 0) *terminal_ << "\r\x1b[K" << std::flush;
}

}  // namespace kvproof::search
