#include "properties/cache/counterexample.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "base/words.h"
#include "properties/search/report_text.h"
#include "properties/search/rules.h"

namespace kvproof::properties {
namespace {

// What the operations alone do not show.
std::string setting_words(const History& history) {
  using absl::StrCat;
  const Config& config = history.config;
  std::vector<std::string> groups(config.groups.size());
  for (int32_t at = 0; at < std::ssize(groups); ++at) groups[at] = group_words(config, at);
  int64_t host_blocks = 0;
  for (const PoolConfig& pool : config.pools) host_blocks += pool.host_blocks;
  return StrCat(
      config.block_tokens, "-token blocks and ", absl::StrJoin(groups, ", "),
      config.partial_reuse ? ", partial reuse" : "",
      host_blocks == 0 ? "" : StrCat(", a host tier of ", host_blocks),
      config.ranks == 1
          ? ""
          : StrCat(", ", config.ranks, " ranks with an interleave of ", config.interleave_tokens),
      history.queue.depth == 0 ? "" : StrCat(", work queued in order ", history.queue.order));
}

}  // namespace

std::string describe(const Counterexample& found, const search::Provenance& provenance) {
  constexpr int64_t kMostListedOperations = 20;
  const auto& [history, failure] = found;
  std::string text = search::headline(failure.rule) + "\n";
  if (failure.operations > 0) {
    absl::StrAppend(&text, "  at operation ", failure.operations, " of ", history.operations.size(),
                    search::shrunk_from(failure, provenance), ": ",
                    words(history.operations[failure.operations - 1]), "\n");
  }
  text += search::detail_lines(failure);
  if (failure.operations == 0 || failure.operations > kMostListedOperations) return text;
  absl::StrAppend(&text, "  history, with ", setting_words(history), ":\n");
  for (int64_t at = 0; at < failure.operations; ++at)
    absl::StrAppendFormat(&text, "  %4d  %s\n", at + 1, words(history.operations[at]));
  return text;
}

}  // namespace kvproof::properties
