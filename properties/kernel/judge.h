// Compares what came of a case with what it expects.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "properties/kernel/case.h"

namespace kvproof::contracts {

// Which line of a kernel wrote a byte in the last run, in words. May give nothing.
using WriterOf = std::function<std::string(Byte)>;

// The first call of a scene, which later ones echo.
struct FirstCall {
  const Case* call = nullptr;
  std::vector<std::vector<Bytes>> segments;

  // Whether it changed an echo in a pool, and not just to NaN.
  bool has_written() const;
};

// The place of a failure is the argument that is wrong. A broken contract keeps its own rule, and
// the executor's finding explains it.
std::optional<search::Failure> judge(const Case& expected, Observation observation,
                                     const FirstCall& first, const WriterOf& writer_of = nullptr);

}  // namespace kvproof::contracts
