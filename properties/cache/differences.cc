#include "properties/cache/differences.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/words.h"
#include "model/blocks.h"
#include "properties/cache/claims.h"
#include "properties/cache/step_tokens.h"

namespace kvproof::picture {
namespace {

using absl::StrCat;
using properties::DeviceEvidence;
using properties::Evidence;
using properties::find_use;
using properties::group_words;
using properties::state_words;
using properties::words;

constexpr size_t kMostDifferences = 12;

std::string cell_key(RequestId id, int32_t group, Ordinal ordinal) {
  return StrCat("cell:", id.value, ":", group, ":", ordinal.value);
}

std::string block_key(int32_t pool, BlockId block) {
  return StrCat("block:", pool, ":", block.value);
}

class Finder {
 public:
  explicit Finder(const Evidence& evidence) : evidence_(evidence), config_(evidence.config) {}

  std::vector<Difference> of_manager(NodeIds& nodes) && {
    const Result& expected = evidence_.model_result;
    if (evidence_.result.outcome != expected.outcome ||
        evidence_.result.hit_tokens != expected.hit_tokens) {
      add({{"result"}, "the result", words(expected), words(evidence_.result)});
    }
    for (const auto& [id, request] : evidence_.model_view.requests) compare_request(id, request);
    for (const auto& [id, request] : evidence_.after.requests) {
      if (!evidence_.model_view.requests.contains(id))
        add({{StrCat("request:", id.value)}, words(id), "no such request", state_words(request)});
    }
    compare_trees(nodes);
    for (const Tier tier : kTiers) compare_pools(tier);
    return std::move(found_);
  }

  std::vector<Difference> of_device() && {
    for (const DeviceEvidence& device : evidence_.ranks) {
      rank_words_ = config_.ranks > 1 ? StrCat("rank ", device.rank, ", ") : "";
      if (device.tables != nullptr) compare_tables(*device.tables);
      if (!device.slots.empty()) compare_slots(device);
      for (const properties::WrongRead& read : device.wrong_reads) {
        add(at_token(read.request, read.group, read.position, read.expected, read.found));
      }
      if (const auto stray = device.stray_write) {
        const int64_t stride = config_.pools[stray->pool].stride_bytes[stray->tensor];
        const BlockId block{static_cast<int32_t>(stray->byte.value / stride)};
        add({{block_key(stray->pool, block)},
             StrCat("pool ", stray->pool, ", ", words(block)),
             "unchanged",
             StrCat("byte ", stray->byte.value % stride, " is written")});
      }
    }
    return std::move(found_);
  }

 private:
  void add(Difference difference) {
    difference.place.insert(0, rank_words_);
    if (found_.size() < kMostDifferences) found_.push_back(std::move(difference));
  }

  bool is_group(int32_t group) const { return group >= 0 && group < config_.group_count(); }

  void compare_request(RequestId id, const RequestView& expected) {
    const auto found = evidence_.after.requests.find(id);
    if (found == evidence_.after.requests.end())
      return add({{}, words(id), state_words(expected), "no such request"});
    const RequestView& request = found->second;
    if (state_words(request) != state_words(expected))
      add({{StrCat("request:", id.value)}, words(id), state_words(expected), state_words(request)});
    std::set<std::tuple<int32_t, Ordinal, int32_t>> places;
    for (const RequestView* side : {&expected, &request}) {
      for (const BlockUse& use : side->blocks) {
        if (is_group(use.group)) places.emplace(use.group, use.ordinal, use.beside);
      }
    }
    const auto describe = [](const BlockUse* use) {
      return use == nullptr ? "no block" : use->locked ? "a locked block" : "a held block";
    };
    for (const auto& [group, ordinal, beside] : places) {
      const BlockUse* theirs = find_use(request, group, ordinal, beside);
      const BlockUse* ours = find_use(expected, group, ordinal, beside);
      Difference difference{
          {cell_key(id, group, ordinal)},
          StrCat(words(id), ", ", group_words(config_, group), ", ordinal ", ordinal.value),
          describe(ours),
          describe(theirs)};
      if (theirs != nullptr)
        difference.targets.push_back(block_key(model::pool_of(config_, group), theirs->block));
      if (difference.expected != difference.found) {
        add(std::move(difference));
      } else {
        pair_blocks(group, ours->block, theirs->block, std::move(difference));
      }
    }
  }

  // The two sides choose their own ids, which must pair off one to one, and within a tier.
  void pair_blocks(int32_t group, BlockId ours, BlockId theirs, Difference difference) {
    const int32_t pool = model::pool_of(config_, group);
    const BlockId twin = to_subject_.try_emplace({pool, ours}, theirs).first->second;
    const bool is_own = to_model_.try_emplace({pool, theirs}, ours).first->second == ours;
    const Tier tier = config_.pools[pool].tier_of(ours);
    if (twin == theirs && is_own && tier == config_.pools[pool].tier_of(theirs)) return;
    difference.expected = twin != theirs ? StrCat(words(twin), ", shared")
                          : !is_own      ? "a block that has no other use"
                                         : StrCat("a block on the ", words(tier));
    difference.found = words(theirs);
    add(std::move(difference));
  }

  void compare_trees(NodeIds& nodes) {
    const auto& tree = evidence_.after.tree;
    for (const auto& [prefix, ours] : evidence_.model_view.tree) {
      const auto node = tree.find(prefix);
      if (node == tree.end()) {
        add({{nodes.key_of(prefix)}, words(prefix), "a node", "none"});
        continue;
      }
      for (int32_t group = 0; group < std::ssize(node->second) && is_group(group); ++group) {
        const BlockId theirs = node->second[group];
        if (ours[group] == kNoBlock && theirs == kNoBlock) continue;
        Difference difference{
            {nodes.key_of(prefix), block_key(model::pool_of(config_, group), theirs)},
            StrCat(words(prefix), ", ", group_words(config_, group)),
            ours[group] == kNoBlock ? "no block" : "a block",
            words(theirs)};
        if (ours[group] == kNoBlock || theirs == kNoBlock) {
          add(std::move(difference));
        } else {
          pair_blocks(group, ours[group], theirs, std::move(difference));
        }
      }
    }
    for (const auto& [prefix, blocks] : tree) {
      if (!evidence_.model_view.tree.contains(prefix))
        add({{nodes.key_of(prefix)}, words(prefix), "no node", "a node"});
    }
  }

  void compare_pools(Tier tier) {
    const std::vector<PoolView>& pools = evidence_.after.pools_in(tier);
    for (int32_t pool = 0; pool < std::min<int64_t>(config_.pool_count(), std::ssize(pools));
         ++pool) {
      const PoolView& ours = evidence_.model_view.pools_in(tier)[pool];
      const PoolView& theirs = pools[pool];
      const auto counts = [](const PoolView& view) {
        return StrCat(view.free_blocks, " free and ", view.droppable.size(), " droppable");
      };
      const std::string name = properties::pool_words(pool, tier);
      if (counts(ours) != counts(theirs)) {
        add({{pool_key(pool, tier)}, name, counts(ours), counts(theirs)});
        continue;
      }
      for (size_t rank = 0; rank < ours.droppable.size(); ++rank) {
        const auto twin = to_subject_.find({pool, ours.droppable[rank]});
        if (twin == to_subject_.end() || twin->second == theirs.droppable[rank]) continue;
        add({{block_key(pool, theirs.droppable[rank])},
             StrCat(name, ", victim ", rank + 1),
             words(twin->second),
             words(theirs.droppable[rank])});
        break;
      }
    }
  }

  // The first wrong cell of each row.
  void compare_tables(const properties::TableCells& tables) {
    std::map<int32_t, RequestId> owners;
    for (const auto& [id, request] : evidence_.after.requests) owners[request.table_row] = id;
    std::span<const PageIndex> cells = tables.cells;
    for (int32_t group = 0; group < config_.group_count(); ++group) {
      const size_t columns = tables.layouts[group].columns;
      for (int32_t row = 0; row < config_.max_requests; ++row) {
        const auto owner = owners.find(row);
        compare_row(group, row, owner == owners.end() ? std::nullopt : std::optional(owner->second),
                    cells.first(columns));
        cells = cells.subspan(columns);
      }
    }
  }

  void compare_row(int32_t group, int32_t row, std::optional<RequestId> owner,
                   std::span<const PageIndex> found) {
    std::vector<PageIndex> expected;
    if (owner) {
      const RequestView& request = evidence_.after.requests.at(*owner);
      expected = model::table_row(config_, group, model::locked_blocks(config_, group, request));
    }
    expected.resize(std::max(expected.size(), found.size()), kBadPageIndex);
    const auto [ours, theirs] = std::ranges::mismatch(expected, found);
    if (ours == expected.end()) return;
    const auto column = static_cast<int32_t>(ours - expected.begin());
    const GroupConfig& shape = config_.groups[group];
    const Ordinal ordinal = is_paged(shape)
                                ? Ordinal{column / (config_.rank_tokens() / shape.page_tokens)}
                                : kBadBlockOrdinal;
    if (theirs == found.end() && *ours == kBadPageIndex) return;
    add({{owner ? cell_key(*owner, group, ordinal) : "tables"},
         StrCat(owner ? words(*owner) : StrCat("free row ", row), ", ", group_words(config_, group),
                ", table column ", column),
         words(*ours),
         theirs == found.end() ? "no such column" : words(*theirs)});
  }

  // The first wrong slot of each group.
  void compare_slots(const DeviceEvidence& device) {
    int32_t last_group = -1;
    for_each_step_token(evidence_, [&](const properties::StepToken& token) {
      const Slot expected =
          model::slot_on_rank(config_, token.group, device.rank, token.blocks, token.position);
      if (token.group == last_group || device.slots[token.index] == expected) return;
      last_group = token.group;
      add(token.request ? at_token(*token.request, token.group, token.position, words(expected),
                                   words(device.slots[token.index]))
                        : Difference{{"result"},
                                     StrCat("padding, ", group_words(config_, token.group)),
                                     words(expected),
                                     words(device.slots[token.index])});
    });
  }

  Difference at_token(RequestId id, int32_t group, Position position, std::string expected,
                      std::string found) const {
    const GroupConfig& shape = config_.groups[group];
    const Position at = std::max(position, Position{0});
    const model::BlockList blocks =
        model::locked_blocks(config_, group, evidence_.before.requests.at(id));
    Difference difference{
        {cell_key(id, group,
                  is_paged(shape) ? Ordinal{at.value / config_.block_tokens} : kBadBlockOrdinal),
         block_key(shape.pool, model::block_of(config_, group, blocks, at))},
        StrCat(words(id), ", ", group_words(config_, group), ", position ", position.value),
        std::move(expected),
        std::move(found)};
    if (shape.kind == GroupKind::kRing)
      difference.targets.push_back(
          StrCat("row:", id.value, ":", group, ":", at.value % shape.ring_tokens));
    return difference;
  }

  using Renaming = std::map<std::pair<int32_t, BlockId>, BlockId>;

  const Evidence& evidence_;
  const Config& config_;
  std::string rank_words_;
  Renaming to_subject_;
  Renaming to_model_;
  std::vector<Difference> found_;
};

}  // namespace

std::vector<Difference> manager_differences(const Evidence& evidence, NodeIds& nodes) {
  return Finder(evidence).of_manager(nodes);
}

std::vector<Difference> device_differences(const Evidence& evidence) {
  return Finder(evidence).of_device();
}

std::string pool_key(size_t pool, Tier tier) {
  return StrCat("pool:", pool, ":", static_cast<int>(tier));
}

}  // namespace kvproof::picture
