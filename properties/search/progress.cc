#include "properties/search/progress.h"

#include <absl/strings/str_format.h>

#include <utility>

namespace kvproof::search {

void Progress::show(const std::string& text) {
  if (!is_due()) return;
  shown_at_ = seconds();
  const std::string line = absl::StrFormat("%5.0f s  %s", shown_at_, text);
  *out_ << (is_terminal_ ? "\r" + line + "\x1b[K" : line + "\n") << std::flush;
}

void Progress::erase() {
  if (is_terminal_ && std::exchange(shown_at_, 0) > 0) *out_ << "\r\x1b[K" << std::flush;
}

}  // namespace kvproof::search
