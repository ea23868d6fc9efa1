// A user's kernel as a domain of the search. A case is a scene, and its operations are the calls
// that the contract makes of it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "properties/kernel/contracts.h"
#include "properties/kernel/judge.h"
#include "properties/search/domain.h"
#include "properties/search/settings.h"

namespace kvproof::contracts {

inline constexpr char kTakesEveryInput[] = "KERNEL-3";

struct KernelSubject {
  std::string contract;
  std::string name;
  Conventions conventions;
  std::function<Observation(const Case&)> run;
  std::function<search::Profile()> load = [] { return search::Profile{"c++"}; };
  bool poisoned_zones = true;
  std::string detectors;  // The ways in which stray accesses are looked for.
  search::Settings settings;
  std::vector<std::string> replay_flags;
  WriterOf writer_of;
  // Whether a scene that the executor checked in full is run again, in an enlarged pool.
  bool enlarges_pools = false;
};

// Throws std::invalid_argument for an unknown contract, and for wrong conventions.
std::shared_ptr<search::AnyDomain> kernel_domain(KernelSubject subject);

// The call on which a case of that domain failed.
Case failing_call(const KernelSubject& subject, std::string_view text,
                  const search::Failure& failure);

}  // namespace kvproof::contracts
