#include "contracts/rules.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <stdexcept>

namespace kvproof::contracts {
namespace {

constexpr Rule kRules[] = {
    {"KERNEL-1", "kernel", "a kernel's output is what its contract says"},
    {"KERNEL-2", "kernel", "a kernel changes no memory but its output"},
    {"KERNEL-3", "kernel", "a kernel takes every legal input without an exception, fault or hang"},
    {"KERNEL-4", "kernel", "what a kernel returns has its output's shape and dtype"},
    {"KERNEL-5", "kernel", "attention does not depend on memory that its request does not own"},

    {"WIRE-1", "pipeline", "a step writes only the blocks that hold its own tokens"},
    {"WIRE-2", "pipeline", "a request reads back what was written for its prefix"},
    {"WIRE-3", "pipeline", "a pipeline serves every request without an exception, fault or hang"},

    {"MGR-1", "manager", "a hit leaves a token to compute, and a step continues each request"},
    {"MGR-2", "manager",
     "all that a step reads or writes is in a block of the pool, not the null one"},
    {"MGR-3", "manager", "a block has one writer in a step"},
    {"MGR-4", "manager", "attention reads what was computed for its own prefix, salt and adapter"},
    {"MGR-5", "manager", "a step starts from the SSM state of its history, made before that step"},
    {"MGR-6", "manager", "no block counts as free twice, or while a request needs it"},
    {"MGR-7", "manager", "once every request is gone, every block is free"},
    {"MGR-8", "manager", "while the pool has never been short, a promised prefix is hit"},
    {"MGR-9", "manager", "the KV events announce every block that is hit, and none that is gone"},
    {"MGR-10", "manager", "a manager takes every legal call without an exception, crash or hang"},

    {"DUMP-1", "step", "a table has a column for every token of every request"},
    {"DUMP-2", "step", "every cell that a step uses names a page of the pool, not the null block"},
    {"DUMP-3", "step", "a token's slot is the one that its table gives, and padding has none"},
    {"DUMP-4", "step", "no two tokens of a step write one slot"},
    {"DUMP-5", "step", "a page serves one group, and one place in a sequence"},
    {"DUMP-6", "step", "query starts, sequence lengths, tables and slots describe the same batch"},

    {"FORMULA-1", "formula", "an address formula is within its bounds, and no step overflows"},
};

}  // namespace

std::span<const Rule> rules() { return kRules; }

std::string headline(std::string_view id) {
  const auto* rule = std::ranges::find(kRules, id, &Rule::id);
  if (rule == std::end(kRules)) throw std::logic_error("no such rule: " + std::string(id));
  return absl::StrCat("FAILED  ", rule->id, "  ", rule->statement);
}

}  // namespace kvproof::contracts
