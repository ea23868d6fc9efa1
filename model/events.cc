#include "model/events.h"

#include "model/blocks.h"

namespace kvproof::model {

Contents contents_of(const Config& config, const CacheView& view) {
  Contents contents;
  for (const auto& [prefix, blocks] : view.tree) {
    std::map<int32_t, Tier>& tiers = contents[prefix];
    for (int32_t group = 0; group < config.group_count(); ++group) {
      if (blocks[group] != kNoBlock) tiers[group] = tier_of(config, group, blocks[group]);
    }
  }
  return contents;
}

std::optional<std::string_view> Listener::add_node(const KvEvent& event) {
  if (event.parent && !nodes_.contains(*event.parent)) return "its parent is unknown";
  Prefix prefix = event.parent ? nodes_.at(*event.parent).prefix : Prefix{{}, event.scope};
  prefix.tokens.append(event.tokens);
  if (nodes_.contains(event.node) || contents_.contains(prefix)) return "the node is there already";
  if (event.parent) ++nodes_.at(*event.parent).children;
  contents_[prefix];
  nodes_[event.node] = {prefix, event.parent};
  return {};
}

std::optional<std::string_view> Listener::hear(const KvEvent& event) {
  const bool stores = event.kind == KvEvent::Kind::kStored;
  if (stores && !event.group) return add_node(event);
  if (!nodes_.contains(event.node)) return "the node is unknown";
  const Node& node = nodes_.at(event.node);
  std::map<int32_t, Tier>& tiers = contents_.at(node.prefix);
  if (!event.group) {
    if (!tiers.empty() || node.children > 0) return "the node still has a block or a child";
    if (node.parent) --nodes_.at(*node.parent).children;
    contents_.erase(node.prefix);
    nodes_.erase(event.node);
  } else if (stores) {
    if (!tiers.emplace(*event.group, event.tier).second) return "the block is there already";
  } else {
    const auto block = tiers.find(*event.group);
    if (block == tiers.end() || block->second != event.tier) return "no such block is in that tier";
    tiers.erase(block);
  }
  return {};
}

}  // namespace kvproof::model
