#include "cli/trace_file.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "cli/input.h"

namespace kvproof::cli {

std::vector<properties::TracedRequest> read_trace_file(const std::string& file,
                                                       std::optional<int64_t> limit,
                                                       std::optional<int32_t> id_tokens) {
  std::vector<int32_t> sizes = id_tokens ? std::vector{*id_tokens} : std::vector{512, 16};
  std::vector<properties::TracedRequest> requests;
  // An id's tokens count up from its number, so different ids differ from their first token on.
  absl::flat_hash_map<uint64_t, Token> numbers;
  read_json_lines(file, [&](const Field& line) {
    Object fields(line);
    const int32_t length = fields.get("input_length").int32(0, kMaxModelLen);
    const std::optional<Field> output = fields.find("output_length");
    const Field list = fields.get("hash_ids");
    const std::vector<Field> ids = list.items();

    // Both sizes fit only prompts of one id, which they turn into the same tokens.
    const std::string tried = absl::StrJoin(sizes, " or ");
    std::erase_if(sizes,
                  [&](int32_t size) { return (length + size - 1) / size != std::ssize(ids); });
    if (sizes.empty()) {
      list.fail(absl::StrCat(ids.size(), " ids of ", tried,
                             " tokens each do not make an input_length of ", length,
                             id_tokens ? "" : "; for another size give --hash-block-size"));
    }
    properties::TracedRequest& request = requests.emplace_back();
    request.output_tokens = output ? output->int32(0) : 0;
    for (const Field& id : ids) {
      const Token first = numbers.try_emplace(id.bits(), numbers.size()).first->second;
      request.prompt.append(
          TokenRun{first, std::min(sizes.front(), length - request.prompt.size())});
    }
    return !limit || std::ssize(requests) < *limit;
  });
  if (requests.empty()) throw InputError(file + ": the trace has no requests");
  return requests;
}

}  // namespace kvproof::cli
