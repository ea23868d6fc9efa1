// A config and the operations to run on it. Any list is a history: what is not allowed is refused.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/overloaded.h"
#include "kvproof/config.h"
#include "kvproof/operation.h"
#include "properties/histories/kernel_inputs/input.h"

namespace kvproof::properties {

inline constexpr int32_t kMostQueuedOperations = 64;

// How far the host runs ahead of the device, and what the device does with that freedom.
struct Queueing {
  // Orders below this rank the streams in each possible way; the others seed random choices.
  static constexpr uint64_t kFixedOrders = 6;

  // The operations whose work may be waiting when the next one starts.
  int32_t depth = 0;
  // Which stream goes first, where events allow several.
  uint64_t order = 0;

  friend bool operator==(const Queueing&, const Queueing&) = default;
};

struct History {
  Config config;
  std::vector<Operation> operations;
  Queueing queue;
  // On each, one kernel is compared with the model alone, before the operations.
  std::vector<KernelInput> kernel_inputs;

  friend bool operator==(const History&, const History&) = default;
};

// None for a probe, a step, a settle and an injected failure. Of a fork, the parent.
inline std::optional<RequestId> request_of(const Operation& operation) {
  return std::visit(
      [](const auto& known) -> std::optional<RequestId> {
        if constexpr (requires { known.request; }) return known.request;
        return std::nullopt;
      },
      operation);
}

}  // namespace kvproof::properties
