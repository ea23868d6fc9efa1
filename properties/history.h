// A config and the operations to run on it. Any list is a history: what is not allowed is refused.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/operation.h"

namespace kvproof::properties {

struct History {
  Config config;
  std::vector<Operation> operations;

  friend bool operator==(const History&, const History&) = default;
};

// For std::visit.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

// None for a probe, a step and a settle.
inline std::optional<RequestId> request_of(const Operation& operation) {
  return std::visit(
      [](const auto& known) -> std::optional<RequestId> {
        if constexpr (requires { known.request; }) return known.request;
        return std::nullopt;
      },
      operation);
}

}  // namespace kvproof::properties
