#include "properties/kernel/scene_shrinker.h"

#include <algorithm>
#include <map>
#include <utility>

namespace kvproof::contracts {
namespace {

// Gives each row just the blocks that its length needs.
Scene refitted(Scene scene) {
  auto next = static_cast<int32_t>(scene.num_blocks() - scene.first_block);
  for (Row& row : scene.rows) {
    const size_t drafts = std::clamp(row.token_count - 1, 0, scene.draft_tokens);
    row.draft_blocks.resize(std::min(row.draft_blocks.size(), drafts));
    row.blocks.resize(scene.blocks_for(row.end()), kNoBlock);
    for (size_t ordinal = scene.window_start(row.first_position) / scene.block_tokens();
         ordinal < row.blocks.size(); ++ordinal) {
      if (row.blocks[ordinal] == kNoBlock) row.blocks[ordinal] = BlockId{next++};
    }
  }
  return scene;
}

// Numbers the blocks without gaps: in their present order, or in the order of their use.
Scene renumbered(Scene scene, bool keeps_order) {
  std::map<int32_t, int32_t> numbers;
  const auto number = [&](int32_t block) {
    return numbers.try_emplace(block, static_cast<int32_t>(numbers.size())).first->second;
  };
  if (keeps_order) std::ranges::for_each(scene.used_blocks(), number);
  const auto rename = [&](BlockId& block) {
    if (block != kNoBlock) block.value = number(block.value);
  };
  for (Row& row : scene.rows) {
    std::ranges::for_each(row.blocks, rename);
    rename(row.own_block);
    std::ranges::for_each(row.draft_blocks, rename);
  }
  return scene;
}

class Shrinker {
 public:
  Shrinker(Scene scene, const Conventions& conventions,
           const std::function<bool(const Scene&)>& fails)
      : best_(std::move(scene)), conventions_(conventions), fails_(fails) {}

  Scene run() {
    for (Scene before; before != best_;) {
      before = best_;
      drop_rows();
      for (const auto field : {&Scene::padded_tokens, &Scene::stride_padding, &Scene::stale_cells,
                               &Scene::spare_rows, &Scene::spare_ordinals, &Scene::first_block}) {
        lower(best_.*field, [&](Scene& scene, int32_t by) { scene.*field -= by; });
      }
      for (size_t row = 0; row < best_.rows.size(); ++row) shorten(row);
      shrink_sizes();
      accept(refitted(best_));
      if (!accept(renumbered(best_, false))) accept(renumbered(best_, true));
    }
    return best_;
  }

 private:
  bool accept(Scene candidate) {
    if (candidate == best_ || !fails_(candidate)) return false;
    best_ = std::move(candidate);
    return true;
  }

  // Takes off as much of `room` as will go: all, all but one, and then by halves.
  template <class Change>
  void lower(int32_t room, const Change& change) {
    const auto take = [&](int32_t by) {
      if (by <= 0 || by > room) return false;
      Scene candidate = best_;
      change(candidate, by);
      if (!accept(std::move(candidate))) return false;
      room -= by;
      return true;
    };
    if (take(room) || take(room - 1)) return;
    for (auto by = static_cast<int32_t>(std::bit_floor<uint32_t>(room)); by > 0; by /= 2) take(by);
  }

  void drop_rows() {
    for (size_t count = best_.rows.size() - 1; count > 0; count /= 2) {
      for (size_t first = 0; first + count <= best_.rows.size();) {
        Scene candidate = best_;
        const auto begin = candidate.rows.begin() + static_cast<std::ptrdiff_t>(first);
        candidate.rows.erase(begin, begin + static_cast<std::ptrdiff_t>(count));
        if (!accept(std::move(candidate))) first += count;
      }
    }
  }

  void shorten(size_t index) {
    const auto lower_row = [&](int32_t room, const auto& change) {
      lower(room, [&](Scene& scene, int32_t by) {
        change(scene.rows[index], by);
        scene = refitted(std::move(scene));
      });
    };
    lower_row(best_.rows[index].token_count, [](Row& row, int32_t by) { row.token_count -= by; });
    if (best_.rows[index].is_padding) return;
    const int32_t block_tokens = best_.block_tokens();
    lower_row(best_.rows[index].token_count - 1, [](Row& row, int32_t by) {
      row.token_count -= by;
      row.first_position += by;
    });
    lower_row(best_.rows[index].first_position / block_tokens, [&](Row& row, int32_t by) {
      row.first_position -= by * block_tokens;
      row.blocks.erase(row.blocks.begin(), row.blocks.begin() + by);
    });
    lower_row(best_.rows[index].first_position,
              [](Row& row, int32_t by) { row.first_position -= by; });
  }

  // With smaller blocks, a row may keep its positions, or its places in its blocks.
  bool try_size(int32_t Scene::* field, int32_t size) {
    Scene resized = best_;
    resized.*field = size;
    const int32_t from = best_.block_tokens();
    const int32_t to = resized.block_tokens();
    if (from != to) {
      Scene scaled = resized;
      for (Row& row : scaled.rows) {
        const int32_t offset = row.first_position % from;
        row.first_position = row.first_position / from * to + std::max(offset - (from - to), 0);
      }
      if (accept(refitted(scaled))) return true;
    }
    return accept(refitted(resized));
  }

  void shrink_sizes() {
    if (best_.pages_per_block > 1) try_size(&Scene::pages_per_block, 1);
    for (const Choice& choice : choices()) {
      std::vector<int32_t> sizes = conventions_.*choice.list;
      std::ranges::sort(sizes);
      for (const int32_t size : sizes) {
        if (size >= best_.*choice.size || try_size(choice.size, size)) break;
      }
    }
  }

  Scene best_;
  const Conventions& conventions_;
  const std::function<bool(const Scene&)>& fails_;
};

}  // namespace

Scene shrink(Scene scene, const Conventions& conventions,
             const std::function<bool(const Scene&)>& fails) {
  return Shrinker(std::move(scene), conventions, fails).run();
}

}  // namespace kvproof::contracts
