// Runs a launch on the host, with every access checked.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ttir/launch.h"

namespace kvproof::ttir {

enum class Hazard : uint8_t {
  kOutsideView,
  kWrap,  // It reached the address of a lane that is not masked off.
  // Two programs touch one byte, and the result depends on their order. So do two lanes of a store.
  kRace,
  kAssertion,  // One of the kernel's own.
};

// One lane of one operation.
struct Site {
  OpId op = kNone;
  Program program = {};
  std::vector<int64_t> lane;
};

struct Finding {
  Hazard hazard = Hazard::kOutsideView;
  Site site;  // Of the access, or the assertion.
  ViewId view = kNone;
  int64_t offset_bytes = 0;   // From the view's first element.
  std::optional<Site> other;  // Of a race: the earlier access.
  OpId overflowed = kNone;    // Of a wrap: the first operation whose result did not fit.
  // For people: the line, program, lane and tensor, and what was expected and found.
  std::string detail;
};

// The lanes of one access that are not masked off, and that name one view.
struct Touch {
  OpId op;
  Program program;
  ViewId view;
  std::span<const int64_t> offsets_bytes;
};

// Bytes of the host's memory, in runs, as they were touched.
struct Touched {
  using Runs = std::vector<std::pair<uintptr_t, uintptr_t>>;
  Runs reads;
  Runs writes;
};

struct RunOptions {
  std::vector<Program> programs;  // Only these, in this order. If there are none, the whole grid.
  // Called before each access is checked and made. What it throws leaves `run`.
  std::function<void(const Touch&)> watch;
  // Called often, also inside a loop. What it throws leaves `run`.
  std::function<void()> poll;
  // Engines let padding race in a slot that nothing reads.
  bool finds_races = true;
  // A load outside its tensor is a finding, but gives zeros, and the run goes on.
  bool survives_stray_loads = false;
  Touched* touched = nullptr;  // It costs far less than `watch`.
};

struct RunResult {
  std::optional<Finding> finding;  // The first.
  bool is_whole = true;            // Otherwise it ended at a finding, before that access was made.
  int64_t programs = 0;
  int64_t accesses = 0;  // Of lanes that were not masked off.
};

// Throws Unsupported, before it has changed any memory, if the kernel has what it cannot run.
RunResult run(const Launch& launch, const RunOptions& options = {});

}  // namespace kvproof::ttir
