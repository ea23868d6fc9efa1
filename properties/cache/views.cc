#include "properties/cache/views.h"

#include <algorithm>
#include <utility>

namespace kvproof::properties {
namespace {

void swap_blocks(CacheView& one, CacheView& other) {
  std::swap(one.tree, other.tree);
  std::swap(one.pools, other.pools);
  std::swap(one.host_pools, other.host_pools);
}

}  // namespace

bool ModelView::follow(const model::Cache& cache) {
  // The clock goes on when a published block is released, which may make it droppable.
  bool moves = std::exchange(clock_, cache.clock) != cache.clock;
  moves |= std::exchange(edition_, cache.published.edition()) != cache.published.edition();
  moves |= std::erase_if(view_.requests,
                         [&](const auto& old) { return !cache.requests.contains(old.first); }) > 0;
  for (const auto& [id, request] : cache.requests) {
    model::view_request(cache, id, scratch_);
    RequestView& seen = view_.requests[id];
    moves |=
        !std::ranges::equal(seen.blocks, scratch_.blocks, {}, &BlockUse::block, &BlockUse::block);
    std::swap(seen, scratch_);
  }
  return moves;
}

void ModelView::set_whole(const model::Cache& cache, bool is_whole) {
  if (std::exchange(is_whole_, is_whole) != is_whole) swap_blocks(view_, hidden_);
  if (!is_whole) return;
  if (std::exchange(tree_edition_, edition_) != edition_) model::view_tree(cache, view_);
  model::view_pools(cache, view_);
}

SubjectViews::SubjectViews(Subject& subject)
    : subject_(subject), after_(std::make_shared<CacheView>(subject.view())) {}

// The view before an operation must have as much in it as the one after.
void SubjectViews::prepare(bool is_sweep, bool moves_blocks) {
  if (std::exchange(is_whole_, is_sweep) != is_sweep) {
    large_->set_recounting(is_sweep);
    if (!is_sweep) last_swept_.emplace();
    last_swept_ ? swap_blocks(*after_, *last_swept_) : large_->view_blocks(*after_);
  }
  if (moves_blocks) distrust();
}

void SubjectViews::follow() {
  std::swap(before_, after_);
  if (after_.use_count() != 1) after_ = std::make_shared<CacheView>();
  if (large_ == nullptr) {
    *after_ = subject_.view();
    return;
  }
  large_->view_requests(*after_);
  if (is_whole_) return large_->view_blocks(*after_);
  after_->tree.clear();
  after_->pools.clear();
  after_->host_pools.clear();
}

}  // namespace kvproof::properties
