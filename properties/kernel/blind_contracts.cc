// The contracts for kernels whose arithmetic is not known.
//
// One step is run several times, with changes that must make no difference. The first call may
// leave anything in the slots that it names and in its outputs. The others must leave the same.
// All data follows from a row's first number and a position, so it moves with them.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "base/mix.h"
#include "properties/kernel/declared_arrays.h"
#include "properties/kernel/elements.h"
#include "properties/kernel/stage.h"

namespace kvproof::contracts {
namespace {

using properties::mix;

enum class Variation : uint8_t { kNone, kUnowned, kOtherRows, kRenumbered, kReversed };

constexpr const char* kVariationWords[] = {
    "", "the first call had other data in the padding and the memory that no row owns, or a race",
    "the first call had other data in the neighbouring rows' tokens and slots",
    "the first call had the same data under other block ids",
    "the first call had the same rows in the opposite order"};

constexpr int64_t kWholeAxis = -1;

// The runs of bytes under an index, in which any axis may be whole.
void add_runs(const View& view, Shape& index, std::vector<Extent>& runs) {
  const auto axis = std::ranges::find(index, kWholeAxis);
  const bool is_last = index.end() - axis == 1;
  if (axis == index.end() || is_last) {
    if (is_last) *axis = 0;
    const Extent run{view.offset_of(index),
                     size_of(view.dtype) * (is_last ? view.shape.back() : 1)};
    if (is_last) *axis = kWholeAxis;
    if (runs.empty() || runs.back().offset + runs.back().bytes != run.offset)
      runs.push_back({run.offset});
    runs.back().bytes += run.bytes;
    return;
  }
  for (*axis = 0; *axis < view.shape[axis - index.begin()]; ++*axis) add_runs(view, index, runs);
  *axis = kWholeAxis;
}

// A state, a slot, a page without a token axis, or a token of an input or output.
struct Part {
  uint64_t key = 0;
  bool is_kept = false;   // It has the data of the first call.
  bool is_named = false;  // The kernel may write it.
};

// Gives the parts of one array their data, and says what may become of them.
class PartFiller {
 public:
  explicit PartFiller(Tensor tensor) : tensor_(tensor) {
    const Dtype dtype = tensor.view().dtype;
    for (int64_t at = 0; at < 256; ++at) {
      // As bytes these are no NaN in any format.
      store(dtype, &palette_[at * size_],
            is_integer(dtype) ? static_cast<double>(at % 124) : sample_value(at) / 8);
    }
  }

  void fill(const Shape& index, const Part& part) const {
    uint64_t count = part.is_kept ? 0 : uint64_t{1} << 40U;
    Memory& memory = tensor_.memory();
    for (const auto [offset, bytes] : runs(index)) {
      Segment& segment = memory.segments[memory.segment_at(offset)];
      uint8_t* first = &segment.before[offset - segment.offset];
      for (int64_t at = 0; at < bytes; at += size_)
        std::memcpy(first + at, &palette_[mix(part.key, count++) % 256 * size_], size_);
      std::memcpy(&segment.after[offset - segment.offset], first, bytes);
    }
  }

  void let_write(const Shape& index, const Part& part) const {
    uint64_t count = 0;
    for (const Extent run : runs(index)) {
      if (part.is_kept) {
        tensor_.memory().echoes.push_back({mix(part.key, count++), run.offset, run.bytes});
      } else {
        tensor_.memory().free.push_back(run);
      }
    }
  }

 private:
  std::vector<Extent> runs(Shape index) const {
    index.resize(tensor_.view().shape.size(), kWholeAxis);
    std::vector<Extent> all;
    add_runs(tensor_.view(), index, all);
    return all;
  }

  Tensor tensor_;
  int64_t size_ = size_of(tensor_.view().dtype);
  Bytes palette_ = Bytes(256 * size_);
};

class BlindCall {
 public:
  BlindCall(Stage& stage, Variation variation)
      : stage_(stage), scene_(stage.scene), variation_(variation) {}

  void build() {
    stage_.add_batch();
    if (has_states_) {
      add_state_indices();
    } else {
      stage_.add_table(kPagedGroup);
      stage_.add_slots("slots", kPagedGroup);
    }
    const DeclaredArrays arrays = declared_arrays(stage_.contract.kind, stage_.conventions);
    for (const DeclaredArray& pool : arrays.pools) add_pool(pool);
    for (const DeclaredArray& input : arrays.inputs) add_tokens(input, Role::kInput);
    for (const DeclaredArray& output : arrays.outputs) add_tokens(output, Role::kOutput);
  }

 private:
  // Between a row's number in the first call and in this one, either way.
  int32_t moved(int32_t row) const {
    return variation_ == Variation::kReversed ? rows_ - 1 - row : row;
  }

  Part part_of(StepToken token, uint64_t array) const {
    const bool is_kept = variation_ != Variation::kOtherRows || (token.row + scene_.seed) % 2 == 0;
    return {stage_.draw(moved(token.row), token.position, array), is_kept};
  }

  std::optional<double> unowned_data(Dtype dtype) const {
    if (variation_ != Variation::kUnowned) return {};
    if (!stage_.conventions.unowned_nans) return 96;
    return is_integer(dtype) ? 255 : NAN;
  }

  void add_state_indices() {
    std::vector<int64_t> indices;
    indices.reserve(scene_.rows.size());
    std::vector<int64_t> continues;
    continues.reserve(scene_.rows.size());
    for (const Row& row : scene_.rows) {
      indices.push_back(row.is_padding ? stage_.conventions.pad_slot : row.own_block.value);
      continues.push_back(!row.is_padding && row.first_position > 0 ? 1 : 0);
    }
    stage_.add_list("has_initial_state", stage_.conventions.index_dtype, continues, 0);
    const int64_t spare = stage_.spare_slot().value / scene_.rank_tokens();
    stage_.add_list("state_indices", stage_.conventions.index_dtype, indices,
                    static_cast<double>(spare));
  }

  // A new request's state holds whatever its last owner left. Decode kernels never get one.
  bool has_leftovers(const Row& row) const {
    const Conventions& given = stage_.conventions;
    return variation_ == Variation::kUnowned && row.first_position == 0 && !given.decode_only &&
           !given.zeroed_states;
  }

  // By state or slot, or by page if a part has `part_tokens` of them. Rows may share a part.
  std::map<int64_t, Part> owned_parts(int64_t part_tokens, uint64_t array) const {
    std::map<int64_t, Part> parts;
    const auto own = [&](int64_t number, StepToken token, bool is_named) {
      const Part part = part_of(token, array);
      Part& known = parts.try_emplace(number, part).first->second;
      known.is_kept |= part.is_kept;
      known.is_named |= is_named;
    };
    for (int32_t first = 0; first < rows_; ++first) {
      const int32_t index = moved(first);
      const Row& row = scene_.rows[index];
      if (has_states_ && !row.is_padding) {
        own(row.own_block.value, {index, 0}, true);
        if (has_leftovers(row)) parts.at(row.own_block.value).is_kept = false;
      }
      for (int32_t at = 0; !has_states_ && at < row.end(); ++at) {
        own(stage_.slot_of(kPagedGroup, {index, at}).value / part_tokens, {index, at},
            at >= row.first_position);
      }
    }
    return parts;
  }

  Tensor add_pool_array(const DeclaredArray& pool) {
    ArraySpec spec{pool.name, Role::kInPlace, pool.dtype, pool.shape, 0, unowned_data(pool.dtype)};
    if (pool.token_axis) {
      spec.shape[*pool.token_axis] = scene_.page_tokens;
      const Tensor cache = stage_.add_slot_cache(spec, *pool.token_axis);
      stage_.explain_slots(cache, *pool.token_axis + 1);
      return cache;
    }
    spec.inner_gap_elements = inner_gap_bytes(scene_, stage_.conventions) / size_of(pool.dtype);
    const Tensor cache = stage_.add_cache(spec, has_states_ ? kOwnGroup : kPagedGroup);
    cache.explain([placed = scene_, has_states = has_states_](const Shape& index) -> std::string {
      const BlockId block{
          static_cast<int32_t>(index[0] / (has_states ? 1 : placed.pages_per_block))};
      const char* what = has_states ? "a state" : "a page";
      for (size_t row = 0; row < placed.rows.size(); ++row) {
        const Row& one = placed.rows[row];
        if (has_states ? one.own_block == block : std::ranges::count(one.blocks, block) > 0)
          return absl::StrCat(has_states ? "the state" : what, " of row ", row);
      }
      return absl::StrCat(what, " that no row owns");
    });
    return cache;
  }

  void add_pool(const DeclaredArray& pool) {
    const Tensor cache = add_pool_array(pool);
    const PartFiller filler(cache);
    const auto index_of = [&](int64_t number) -> Shape {
      if (!pool.token_axis || stage_.conventions.flat_slots) return {number};
      Shape index(*pool.token_axis + 2, kWholeAxis);
      index.front() = number / scene_.page_tokens;
      index.back() = number % scene_.page_tokens;
      return index;
    };
    const int64_t part_tokens = pool.token_axis ? 1 : scene_.page_tokens;
    for (const auto& [number, part] : owned_parts(part_tokens, cache.view().memory)) {
      filler.fill(index_of(number), part);
      if (part.is_named) filler.let_write(index_of(number), part);
    }
    if (stage_.has_sink()) filler.let_write(index_of(0), {});
  }

  void add_tokens(const DeclaredArray& array, Role role) {
    ArraySpec spec{array.name, role, array.dtype, array.shape};
    spec.shape.insert(spec.shape.begin(), std::ssize(stage_.tokens));
    // An output starts out different in each call, so that an element that is left out shows.
    spec.poison =
        role == Role::kInput ? unowned_data(array.dtype) : 64 + 16 * static_cast<int>(variation_);
    if (role == Role::kInput && !array.shape.empty())
      spec.gap_elements = gap_bytes(scene_) / size_of(array.dtype);
    const Tensor tensor = stage_.add(spec);
    stage_.explain_tokens(tensor, stage_.tokens);
    const PartFiller filler(tensor);
    for (int64_t at = 0; at < std::ssize(stage_.tokens); ++at) {
      const StepToken token = stage_.tokens[at];
      const Part part = token.is_padding() ? Part{} : part_of(token, tensor.view().memory);
      if (role == Role::kOutput) {
        filler.let_write({at}, part);
      } else if (!token.is_padding()) {
        filler.fill({at}, part);
      }
    }
  }

  Stage& stage_;
  const Scene& scene_;
  Variation variation_;
  bool has_states_ = stage_.contract.kind == GroupKind::kSsm;
  int32_t rows_ = static_cast<int32_t>(scene_.rows.size());
};

// The ids in the opposite order, and at the bottom of a pool or the top of the largest.
Scene with_other_ids(Scene scene, const Contract& contract, const Conventions& conventions) {
  const auto count = static_cast<int32_t>(scene.num_blocks() - scene.first_block);
  const auto mirror = [&](BlockId& block) {
    if (block != kNoBlock) block.value = count - 1 - block.value;
  };
  for (Row& row : scene.rows) {
    std::ranges::for_each(row.blocks, mirror);
    mirror(row.own_block);
  }
  const int64_t lowest = conventions.null_block == 0 ? 1 : 0;
  const int64_t highest = most_blocks(scene, contract, conventions) - count;
  scene.first_block = static_cast<int32_t>(mix(scene.seed, 0) % 3 == 0 ? highest : lowest);
  return scene;
}

// With inner strides this is an upper bound.
int64_t largest_pool_bytes(const Scene& scene, const Conventions& conventions, GroupKind kind) {
  int64_t most = 0;
  for (const DeclaredArray& pool : declared_arrays(kind, conventions).pools) {
    int64_t bytes = size_of(pool.dtype);
    for (size_t axis = pool.shape.size(); axis-- > 0;) {
      bytes *= axis == pool.token_axis ? scene.page_tokens : pool.shape[axis];
      if (axis > 0) bytes += inner_gap_bytes(scene, conventions);
    }
    const bool is_flat = pool.token_axis && conventions.flat_slots;
    most = std::max(most, bytes + gap_bytes(scene) * (is_flat ? scene.page_tokens : 1));
  }
  return most;
}

}  // namespace

int64_t declared_state_bytes(const Scene& scene, const Conventions& conventions) {
  return largest_pool_bytes(scene, conventions, GroupKind::kSsm);
}

int64_t fused_block_bytes(const Scene& scene, const Conventions& conventions) {
  return scene.pages_per_block * largest_pool_bytes(scene, conventions, GroupKind::kFull);
}

std::vector<Case> blind_cases(const Scene& scene, const Contract& contract,
                              const Conventions& conventions, bool poisoned_zones,
                              bool only_first) {
  using enum Variation;
  std::vector<Case> cases;
  for (const Variation variation : {kNone, kUnowned, kOtherRows, kRenumbered, kReversed}) {
    if (scene.rows.size() == 1 && (variation == kOtherRows || variation == kReversed)) continue;
    Scene varied = variation == kRenumbered ? with_other_ids(scene, contract, conventions) : scene;
    if (variation == kReversed) std::ranges::reverse(varied.rows);
    Stage stage(varied, contract, conventions, 0, poisoned_zones);
    BlindCall(stage, variation).build();
    Case& one = cases.emplace_back(stage.finish());
    one.rule = variation == kUnowned || variation == kOtherRows ? "KERNEL-5" : "KERNEL-6";
    one.variation = kVariationWords[static_cast<int>(variation)];
    if (only_first) break;
  }
  return cases;
}

}  // namespace kvproof::contracts
