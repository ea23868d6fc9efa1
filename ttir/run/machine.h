// All that changes while a launch runs.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ttir/run/memory.h"
#include "ttir/run/races.h"
#include "ttir/run/registers.h"
#include "ttir/run/run.h"

namespace kvproof::ttir::running {

// An operation whose result did not fit its register, in one lane. Or a division by zero.
struct Overflow {
  OpId op;
  int64_t left;
  int64_t right;
  int64_t result;
  int32_t bits;
};

// A lane of the present access that is not masked off.
struct LiveLane {
  int32_t lane;
  ViewId view;
  Place place;
  std::byte* bytes;
};

// Thrown to end the run.
struct Stop {
  Finding finding;
};

struct Machine {
  Machine(const Launch& given_launch, const RunOptions& given_options)
      : launch(given_launch), kernel(*launch.kernel), options(given_options), memory(launch) {}

  Register& operator[](RegisterId id) const { return registers[id]; }

  void poll() {
    if (++ticks % kTicksPerPoll == 0 && options.poll) options.poll();
  }

  // The tag of a lane that has just overflowed.
  Tag record(const Overflow& overflow);
  // The tag of an ideal integer, once `op` has read its whole register.
  Tag after_reading(OpId op, Reading reading, int64_t ideal, int bits, Tag tag);

  static constexpr uint32_t kTicksPerPoll = 16;

  const Launch& launch;
  const Kernel& kernel;
  const RunOptions& options;
  Memory memory;
  Races races;
  // For each storage, how finely races are tracked there, or kNone if it cannot have one.
  std::vector<int> cell_shifts;

  Register* registers = nullptr;
  LiveLane* live = nullptr;  // Room for the widest access.
  Program program = {};
  // The body of a reduction is written for single values, and runs on this many at once.
  int64_t width = 1;
  std::vector<Overflow> overflows;
  int64_t accesses = 0;
  std::optional<Finding> stray_load;  // The first that it survived.
  std::array<std::byte, 8> zeros{};
  uint32_t ticks = 0;

  // Scratch space, kept so that an operation need not allocate.
  std::vector<int64_t> numbers;
  std::vector<float> floats;
  std::vector<double> doubles;
};

using Step = std::function<void(Machine&)>;

}  // namespace kvproof::ttir::running
