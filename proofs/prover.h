// Decides obligations, and makes their counterexamples small.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "proofs/obligations.h"

namespace kvproof::proofs {

// From best to worst.
enum class Status : uint8_t { kProved, kUnknown, kRefuted };

const char* name_of(Status status);

struct Counterexample {
  std::string subject;  // The case's name. Empty if the obligation is the same for all.
  std::string failure;
  std::string fix;  // May be empty.
  // Each value is minimized in turn, with the earlier ones fixed, unless the solver ran out of
  // time.
  std::vector<std::pair<std::string, int64_t>> values;
  std::vector<std::string> other_subjects;  // That are refuted too.
};

struct Finding {
  const Obligation* obligation = nullptr;
  Status status = Status::kProved;
  int64_t goals = 0;
  std::string doubt;  // Why it is unknown.
  std::optional<Counterexample> counterexample;
};

struct Effort {
  std::chrono::milliseconds timeout{10'000};  // Of one query.
  int32_t jobs = 1;
  // Gets a file name and an SMT-LIB script for each query that decides something.
  std::function<void(const std::string&, const std::string&)> save_query;
  std::function<void(int64_t done, int64_t all)> progress;  // Called by one thread at a time.
  std::function<void()> poll;  // Called often during queries. It may throw, to end the proof.
};

// The goals of one obligation. The finding names none.
Finding decide(const std::vector<Goal>& goals, const Effort& effort);

// A finding for each obligation that applies to any case of the layout.
std::vector<Finding> prove(std::span<const Obligation> list, const Layout& layout, const Code& code,
                           const Effort& effort);

}  // namespace kvproof::proofs
