#include "properties/cache/lookout.h"

#include "model/blocks.h"

namespace kvproof::properties {

void Lookout::learn_tree(const Evidence& evidence) {
  published_.clear();
  // Both are in the order of their prefixes.
  auto node = evidence.after.tree.begin();
  for (const auto& [key, published] : evidence.model.published) {
    while (node->first != key.prefix) ++node;
    const BlockId own = node->second[key.group];
    published_.emplace(model::Block{model::pool_of(evidence.config, key.group), own},
                       Twin{key, published.block});
  }
}

bool Lookout::suspects(const Evidence& evidence) {
  if (evidence.is_sweep) {
    learn_tree(evidence);
    return false;
  }
  const model::PublishedBlocks& tree = evidence.model.published;
  auto expected = evidence.model_view.requests.begin();
  for (const auto& [id, request] : evidence.after.requests) {
    const std::vector<BlockUse>& twins = expected++->second.blocks;
    if (!evidence.has_changed(id, request)) continue;
    for (size_t at = 0; at < twins.size(); ++at) {
      const int32_t pool = model::pool_of(evidence.config, twins[at].group);
      const model::Block own{pool, request.blocks[at].block};
      const auto known = published_.find(own);
      if (known != published_.end() && known->second.id != twins[at].block) {
        const auto still = tree.find(known->second.key);
        if (still != tree.end() && still->second.block == known->second.id) return true;
      }
      if (const model::Key* key = tree.key_of({pool, twins[at].block})) {
        published_.insert_or_assign(own, Twin{*key, twins[at].block});
      } else {
        published_.erase(own);
      }
    }
  }
  return false;
}

}  // namespace kvproof::properties
