// What a kernel may assume of its input, and the sizes that keep one comparison cheap.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>
#include <utility>

#include "properties/histories/kernel_inputs/fields.h"

namespace kvproof::properties {
namespace {

constexpr int64_t kMostInputBytes = int64_t{1} << 26;
constexpr int64_t kMostInputTokens = 1 << 16;
constexpr int64_t kLargestId = std::numeric_limits<int32_t>::max();

// Keeps the first flaw. Each step may assume that the steps before it found none.
class FlawFinder {
 public:
  explicit FlawFinder(const KernelInput& input) : input_(input), config_(input.config) {}

  std::optional<std::string> run() {
    using Self = FlawFinder;
    check_top_k();
    if (!has_config(input_.kernel)) return flaw_;
    for (const auto step : {&Self::check_config, &Self::check_group, &Self::check_cells,
                            &Self::check_batch, &Self::check_changes, &Self::check_data}) {
      if (!flaw_) (this->*step)();
    }
    return flaw_;
  }

 private:
  void require(bool holds, const char* field, const auto&... cause) {
    if (holds || flaw_) return;
    flaw_ = list_ == nullptr ? absl::StrCat(field, ": ", cause...)
                             : absl::StrCat(list_, "[", index_, "]", field, ": ", cause...);
  }

  void range(const char* field, int64_t value, int64_t least, int64_t most) {
    require(least <= value && value <= most, field, "must be from ", least, " to ", most, ", not ",
            value);
  }

  void each(const char* list, const auto& items, const auto& check) {
    require(std::ssize(items) <= kMostInputTokens, list, "has more than ", kMostInputTokens,
            " items");
    list_ = list;
    for (index_ = 0; index_ < items.size() && !flaw_; ++index_) check(items[index_]);
    list_ = nullptr;
  }

  void check_top_k() {
    range("width", input_.width, 1, kMostInputTokens);
    range("entry_tokens", input_.entry_tokens, 1, kMaxEntryTokens);
    range("spare", input_.spare, input_.kernel == KernelId::kGatherEntries ? -kMostInputTokens : 0,
          kMostInputTokens);
    range("stride_padding", input_.stride_padding, 0, kMaxBlockTokens);
    if (flaw_) return;
    const int64_t rows = std::ssize(input_.queries) + std::ssize(input_.selections);
    const int64_t columns = int64_t{input_.width + 1} * input_.entry_tokens + input_.spare;
    require(rows * columns * 8 <= kMostInputBytes, "width", "makes the output too large");
    each("queries", input_.queries, [&](const KernelInput::Query& query) {
      range(".position", query.position.value, -1, kMaxModelLen - 1);
      require(std::ssize(query.picks) <= input_.width, ".picks", "has more items than width");
      for (const Entry pick : query.picks) range(".picks", pick.value, -1, kLargestId);
    });
    each("selections", input_.selections, [&](const KernelInput::Selection& selection) {
      range(".table_row", selection.table_row, kPaddingRow, kMaxRequests);
      require(std::ssize(selection.tokens) <= input_.width, ".tokens", "has more items than width");
      for (const Position token : selection.tokens) range(".tokens", token.value, -1, kMaxModelLen);
    });
  }

  void check_config() {
    const absl::Status status = validate(config_);
    require(status.ok(), "config", std::string(status.message()));
    if (flaw_) return;
    double bytes = 0;
    for (const GroupConfig& group : config_.groups) {
      const PoolConfig& pool = config_.pools[group.pool];
      const double pages = is_paged(group) ? config_.rank_tokens() / group.page_tokens : 1;
      bytes += 4 * pages * ordinals_of(config_, group) * config_.max_requests +
               static_cast<double>(pool.stride_bytes[group.tensor]) * pool.blocks_in(Tier::kDevice);
    }
    require(bytes <= kMostInputBytes, "config", "its tables and pools take more than 64 MiB");
  }

  void check_group() {
    const KernelTraits& kernel = traits_of(input_.kernel);
    require(kernel.has_ranks || config_.ranks == 1, "config.ranks", "must be 1 for ", kernel.name);
    range("rank", input_.rank, 0, config_.ranks - 1);
    range("group", input_.group, 0, config_.group_count() - 1);
    if (flaw_ || kernel.kinds.empty()) return;
    require(std::ranges::count(kernel.kinds, input_.shape().kind) > 0, "group", kernel.name,
            " does not work on a group of kind ", name_of(input_.shape().kind));
  }

  void check_cells() {
    require(input_.stale_sides.size() <= config_.groups.size(), "stale_sides",
            "has more items than there are groups");
    each("stale_sides", input_.stale_sides, [&](int32_t side) { range("", side, -1, 1); });
    std::set<std::tuple<int32_t, int32_t, Ordinal>> places;
    std::set<std::pair<int32_t, BlockId>> blocks;
    each("cells", input_.cells, [&](const KernelInput::Cell& cell) {
      range(".group", cell.group, 0, config_.group_count() - 1);
      if (flaw_) return;
      const GroupConfig& group = config_.groups[cell.group];
      const PoolConfig& pool = config_.pools[group.pool];
      range(".table_row", cell.table_row, 0, config_.max_requests - 1);
      range(".ordinal", cell.ordinal.value, 0, ordinals_of(config_, group) - 1);
      range(".block", cell.block.value, pool.first_block, pool.num_blocks - 1);
      require(places.emplace(cell.group, cell.table_row, cell.ordinal).second, "",
              "is given twice");
      require(blocks.emplace(cell.group, cell.block).second, ".block", "is in another cell too");
    });
  }

  void check_batch() {
    std::set<int32_t> table_rows;
    each("batch", input_.batch, [&](const BatchRow& row) {
      const bool is_padding = row.table_row == kPaddingRow;
      range(".table_row", row.table_row, kPaddingRow, config_.max_requests - 1);
      require(is_padding || table_rows.insert(row.table_row).second, ".table_row",
              "is given twice");
      range(".token_count", row.token_count, 0, kMostInputTokens - tokens_);
      range(".first_position", row.first_position.value, 0,
            is_padding ? 0 : int64_t{kMaxModelLen} - row.token_count);
      range(".draft_tokens", row.draft_tokens, 0, is_padding ? 0 : config_.draft_tokens + 1);
      tokens_ += row.token_count;
    });
    each("stray_slots", input_.stray_slots, [&](const KernelInput::StraySlot& stray) {
      range(".token", stray.token, 0, tokens_ - 1);
      range(".slot", stray.slot.value, foreign_slot(config_, input_.group).value, int64_t{1} << 62);
    });
  }

  // Warps run in any order, so no two changes of one launch may meet.
  void check_changes() {
    std::set<std::tuple<int32_t, int32_t, Ordinal>> places;
    each("updates", input_.updates, [&](const KernelInput::Cell& cell) {
      require(places.emplace(cell.group, cell.table_row, cell.ordinal).second, "",
              "names a cell that an earlier update names");
    });
    const PoolConfig& pool = config_.pools[input_.shape().pool];
    const auto is_in_pool = [&](BlockId block) {
      return pool.first_block <= block.value && block.value < pool.num_blocks;
    };
    std::set<BlockId> destinations;
    each("copies", input_.copies, [&](const KernelInput::Copy& copy) {
      range(".source", copy.source.value, kNoBlock.value, kLargestId);
      range(".destination", copy.destination.value, 0, kLargestId);
      require(!is_in_pool(copy.destination) || destinations.insert(copy.destination).second,
              ".destination", "is given twice");
    });
    each("copies", input_.copies, [&](const KernelInput::Copy& copy) {
      require(!destinations.contains(copy.source), ".source", "is a destination too");
    });
  }

  void check_data() {
    const GroupConfig& shape = input_.shape();
    const auto [first, second] = parts_of(shape);
    const int64_t token_bytes = first.token_bytes() + second.token_bytes();
    const bool moves_tokens = !traits_of(input_.kernel).kinds.empty();
    require(!moves_tokens || (tokens_ + input_.spare) * token_bytes <= kMostInputBytes, "batch",
            "its data takes more than 64 MiB");
    check_scales("first_scales", input_.first_scales, first.heads);
    check_scales("second_scales", input_.second_scales, second.heads);
    if (input_.fp8_limit == 0) return;
    range("fp8_limit", input_.fp8_limit, 16, shape.fp8_format == Fp8Format::kE4m3fn ? 448 : 240);
  }

  void check_scales(const char* field, const std::vector<float>& scales, int64_t heads) {
    require(scales.size() <= 1 || std::ssize(scales) == heads, field,
            "needs one scale, or one for each head");
    each(field, scales, [&](float scale) {
      require(0x1p-20 <= scale && scale <= 0x1p20, "", "must be from 2^-20 to 2^20");
    });
  }

  const KernelInput& input_;
  const Config& config_;
  std::optional<std::string> flaw_;
  const char* list_ = nullptr;  // The list whose item at `index_` is being checked, if any.
  size_t index_ = 0;
  int64_t tokens_ = 0;  // Of the batch.
};

}  // namespace

std::optional<std::string> flaw_of(const KernelInput& input) { return FlawFinder(input).run(); }

}  // namespace kvproof::properties
