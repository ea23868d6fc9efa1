// A user's kernel as a domain of the search. A case is a scene, and its operations are the calls
// that the contract makes of it.
#pragma once

#include <unistd.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "properties/kernel/contracts.h"
#include "properties/kernel/guard_watch.h"
#include "properties/kernel/judge.h"
#include "properties/search/domain.h"
#include "properties/search/settings.h"

namespace kvproof::contracts {

inline constexpr char kTakesEveryInput[] = "KERNEL-3";
inline constexpr char kStrayAccess[] = "stray access";  // A kind of trouble.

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
  // Which defaults the caller has left as they are, so that cases may go beyond them.
  bool enlarges_pools = false;
  bool adds_windows = false;
  bool adds_page_sizes = false;
  // Set if the arrays are the host's. It lays each against a guard page, before it or after it.
  std::function<void(const Case&, bool guard_before, GuardWatch&)> run_guarded;
  std::function<pid_t()> fork = ::fork;
};

// Throws std::invalid_argument for an unknown contract, and for wrong conventions.
std::shared_ptr<search::AnyDomain> kernel_domain(KernelSubject subject);

// The call on which a case of that domain failed, after the one that it must echo, if any.
std::vector<Case> failing_calls(KernelSubject subject, std::string_view text,
                                const search::Failure& failure);

}  // namespace kvproof::contracts
