#include "properties/histories/generator.h"

#include "model/cache.h"
#include "properties/histories/chooser.h"
#include "properties/histories/kernel_inputs/generator.h"

namespace kvproof::properties {
namespace {

// This keeps the kernels' own cases to a twentieth of a run. It is odd, since runs take turns at
// two lane counts.
constexpr uint64_t kHistoriesPerKernelCheck = 31;

// The first histories of a seed keep to the commonest kinds of group. Of the rest, every fifth has
// the others too.
constexpr uint64_t kPlainHistories = 50;
constexpr uint64_t kHistoriesPerVariedOne = 5;

}  // namespace

History generate_history(uint64_t seed, uint64_t index, const std::optional<Config>& layout,
                         std::optional<Features> features) {
  rc::Random random(rc::Random::Key{seed, index, 0, 0});
  Dice dice(random.split());
  const Features used = features ? *features : random_features(dice);
  const bool is_varied = index >= kPlainHistories && index % kHistoriesPerVariedOne == 0;
  const Geometry geometry = layout      ? narrowed_geometry(dice, *layout, used)
                            : is_varied ? random_varied_geometry(dice, used)
                                        : random_geometry(dice, used);
  History history = generate_history(random, dice, geometry);
  if (index % kHistoriesPerKernelCheck == 1)
    history.kernel_inputs = random_kernel_inputs(dice.bits());
  return history;
}

History generate_history(const rc::Random& random, Dice& dice, const Geometry& geometry) {
  const Habits habits = random_habits(dice, geometry);

  History history{geometry.config};
  if (geometry.features[kOverlap] || (geometry.features[kHostTier] && dice.percent(50))) {
    history.queue = {dice.one_of({1, 3, 7, 15}), static_cast<uint64_t>(dice.between(0, 11))};
  }
  rc::Random rest = random;
  const uint64_t count = rest.split().next() % (geometry.most_operations + 1) + 1;
  history.operations.reserve(count);
  for (model::Cache cache{geometry.config}; history.operations.size() < count;) {
    Dice own_dice(rest.split().split());
    model::apply_in_place(
        cache, history.operations.emplace_back(choose_operation(own_dice, habits, cache)));
  }
  return history;
}

}  // namespace kvproof::properties
