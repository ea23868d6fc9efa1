#include "cli/trace_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "cli/input.h"

namespace kvproof::cli {
namespace {

// They depend on the id alone, so no table grows with the trace. Real traces number their ids from
// 0, and those differ from their first token on. A larger id is spread over its first three.
void append_tokens_of(uint64_t id, int32_t count, Tokens& prompt) {
  constexpr uint64_t kMostPlainId = (1U << 29U) - 1;
  if (id <= kMostPlainId) return prompt.append(TokenRun{static_cast<Token>(id), count});
  uint64_t bits = id * 0x9E3779B97F4A7C15;  // Odd, so no two ids give one product.
  for (int32_t part = 0; part < 3 && count > 0; ++part, bits <<= 29U) {
    const int32_t length = part < 2 ? 1 : count;
    prompt.append(TokenRun{static_cast<Token>((bits >> 35U) + kMostPlainId + 1), length});
    count -= length;
  }
}

}  // namespace

void read_trace(const std::string& file, std::optional<int64_t> limit,
                std::optional<int32_t> id_tokens,
                const std::function<void(const properties::TracedRequest&)>& take) {
  std::vector<int32_t> sizes = id_tokens ? std::vector{*id_tokens} : std::vector{512, 16};
  int64_t requests = 0;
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
    properties::TracedRequest request{.output_tokens = output ? output->int32(0) : 0};
    for (const Field& id : ids) {
      append_tokens_of(id.bits(), std::min(sizes.front(), length - request.prompt.size()),
                       request.prompt);
    }
    take(request);
    return ++requests != limit;
  });
  if (requests == 0) throw InputError(files::name_of_input(file) + ": the trace has no requests");
}

std::vector<properties::TracedRequest> read_trace_file(const std::string& file,
                                                       std::optional<int64_t> limit,
                                                       std::optional<int32_t> id_tokens) {
  std::vector<properties::TracedRequest> requests;
  read_trace(file, limit, id_tokens, [&](const auto& request) { requests.push_back(request); });
  return requests;
}

}  // namespace kvproof::cli
