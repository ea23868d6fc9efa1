#include "contracts/rules.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <stdexcept>

namespace kvproof::contracts {
namespace {

constexpr Rule kRules[] = {
    {"KERNEL-1",
     "kernel",
     "a kernel's output is what its contract says",
     {"output = M.kernel(input), within the contract's tolerance",
      "A kernel's own tests tend to use tidy tables, low block ids and no padding.", "",
      "Pages of 4 tokens, table row [7, 3], position 5: the slot is 13. The kernel takes the first "
      "page for every position, and gives 29."},
     {"contracts/judge.cc", "judge"}},
    {"KERNEL-2",
     "kernel",
     "a kernel changes no memory but its output",
     {"changed bytes ⊆ the contract's output",
      "A stray write spoils another request, while the kernel's own result is right.", "",
      "A KV write is given slot -1 for padding, and writes that token to slot 0."},
     {"contracts/judge.cc", "judge"}},
    {"KERNEL-3",
     "kernel",
     "a kernel takes every legal input without an exception, fault or hang",
     {"∀ legal input: the call returns, and the device has no error",
      "Empty rows and batches of nothing but padding do occur in a server.", "",
      "A batch has a row of no tokens, and the launcher divides by its length."},
     {"contracts/check_kernel.cc", "run"}},
    {"KERNEL-4",
     "kernel",
     "what a kernel returns has its output's shape and dtype",
     {"(shape, dtype)(returned) = (shape, dtype)(output)",
      "A slot that is returned in 32 bits is right until the pool is large.", "",
      "For 3 tokens, a slot mapping returns an array of shape (3, 1)."},
     {"python/bind_kernel.cc", "observation_of"}},
    {"KERNEL-5",
     "kernel",
     "attention does not depend on memory that its request does not own",
     {"memories m, m′ agree on the request's tokens ⇒ attention(m) = attention(m′)",
      "Masking by multiplication keeps a NaN, and unowned memory may hold one.", "",
      "A request has 5 tokens in pages of 4. The kernel loads all of its second page, where "
      "position 6 holds NaN, and multiplies that by 0."},
     {"contracts/contracts.cc", "cases_of"}},

    {"WIRE-1",
     "pipeline",
     "a step writes only the blocks that hold its own tokens",
     {"blocks changed by write() ⊆ the blocks of the step's own tokens",
      "Each kernel can be right while the tables that join them are in the wrong unit.", "",
      "Blocks are 2 pages. r0 has block 3 and computes position 0. The table holds 3 where page 6 "
      "belongs, so block 1 is written."},
     {"python/kvproof/_pipeline_harness.py", "check_ownership"}},
    {"WIRE-2",
     "pipeline",
     "a request reads back what was written for its prefix",
     {"∀ p: read(r, p) = stamp(tokens(r)[0..p])",
      "The writer and the reader may each have their own idea of a table.", "",
      "r0 and r1 have table rows 0 and 1, and a step has only r1. The reader uses its batch row, "
      "0, and gets r0's tokens."},
     {"python/kvproof/_pipeline_harness.py", "check_stamps"}},
    {"WIRE-3",
     "pipeline",
     "a pipeline serves every request without an exception, fault or hang",
     {"∀ plan: every call returns", "A table that is too narrow fails only for a long request.", "",
      "A table has a column for each block, where one for each page is needed. A request grows "
      "past half of max_model_len, and write() raises IndexError."},
     {"python/kvproof/_pipeline.py", "run_plan"}},

    {"MGR-1",
     "manager",
     "a hit leaves a token to compute, and a step continues each request",
     {"0 ≤ hit < |tokens(r)|; each row starts at computed(r)",
      "The last token must run for there to be logits, and a row that starts elsewhere skips or "
      "repeats tokens.",
      "",
      "r0 computes [1, 2, 3, 4] and finishes. r1 arrives with the same four tokens, and hits 4."},
     {"managers/scheduler.cc", "Server::take_hit"}},
    {"MGR-2",
     "manager",
     "all that a step reads or writes is in a block of the pool, not the null one",
     {"∀ p read or written: 0 ≤ blk(r, g, ⌊p/B⌋) < num_blocks, and it is not the null block",
      "Every unused cell names the null block, so what is written there is read by all.", "",
      "Blocks of 4. r0 computes position 3 with one draft, and has room for 4 tokens only: "
      "position 4 has no block."},
     {"managers/worker.cc", "Worker::block_at"}},
    {"MGR-3",
     "manager",
     "a block has one writer in a step",
     {"∀ b, step: |{r : r writes b}| ≤ 1",
      "Two writers race, and one of them reads the other's tokens.", "",
      "Blocks of 4. r0 computes 6 tokens, and is forked without a copy of its open block. Both "
      "then compute position 6."},
     {"managers/worker.cc", "Worker::write"}},
    {"MGR-4",
     "manager",
     "attention reads what was computed for its own prefix, salt and adapter",
     {"∀ p that r attends to: read(r, g, p) = stamp(scope(r), tokens(r)[0..p])",
      "This is what the cache is for. A wrong hit can also leak one tenant's prompt to another.",
      "",
      "r0 computes [1, 2, 3, 4] with salt 1. r1 arrives with [1, 2, 3, 4, 5] and no salt, and hits "
      "r0's block."},
     {"managers/worker.cc", "Worker::read_column"}},
    {"MGR-5",
     "manager",
     "a step starts from the SSM state of its history, made before that step",
     {"the state that a row from position p reads, before the step's writes = stamp(scope(r), "
      "tokens(r)[0..p - 1])",
      "Unlike attention, a state is read before the step has written anything.", "",
      "Blocks of 1. One step has r0 with [1, 2, 3] and r1 with [1, 2, 3, 5], which hits the state "
      "that r0 has yet to compute."},
     {"managers/worker.cc", "Worker::read_state"}},
    {"MGR-6",
     "manager",
     "no block counts as free twice, or while a request needs it",
     {"free + |blocks that requests need| ≤ size, and the free list has no repeats",
      "The block will be handed out twice, perhaps much later.", "",
      "r0 and r1 share block 1. r0 is freed, which lowers its count twice, and block 1 is free "
      "while r1 runs."},
     {"managers/worker_reports.cc", "Worker::report_too_many_free"}},
    {"MGR-7",
     "manager",
     "once every request is gone, every block is free",
     {"no requests ⇒ within 16 steps, free = free at the start",
      "A leak on a rare path shrinks the pool over days.", "",
      "r0 computes 4 tokens in block 1, and is preempted without releasing it. r0 is aborted, and "
      "a block is still taken."},
     {"managers/worker_reports.cc", "Worker::report_leak"}},
    {"MGR-8",
     "manager",
     "while the pool has never been short, a promised prefix is hit",
     {"the pool has never been short ⇒ hit ≥ what the declaration promises",
      "A lost hit gives the right answer, so no other test sees it.", "",
      "The adapter declares `computed_tokens`. r0 computes 8 tokens and goes on running. r1 "
      "arrives with those 8 and one more, and hits 0."},
     {"managers/scheduler.cc", "Server::judge_hit"}},
    {"MGR-9",
     "manager",
     "the KV events announce every block that is hit, and none that is gone",
     {"blocks that are hit ⊆ replay(events) ⊆ blocks that are cached",
      "A router that mirrors the cache sends requests to where their prefix is not.", "",
      "r0 computes and caches a block, with no Stored event. r1 hits it."},
     {"managers/router.cc", "Router::end_step"}},
    {"MGR-10",
     "manager",
     "a manager takes every legal call without an exception, crash or hang",
     {"∀ history: every call returns", "An assertion in a scheduler takes the whole server down.",
      "", "r0 is scheduled and aborted in one step, and free() raises KeyError."},
     {"managers/live.h", "calling"}},

    {"DUMP-1",
     "step",
     "a table has a column for every token of every request",
     {"∀ r: ⌈seq_len(r)/P⌉ ≤ columns",
      "Tokens past the last column are silently left out, or read from the next row.", "",
      "Pages of 4, a table of one column, and a request of 6 tokens."},
     {"contracts/dump_checks.cc", "check_row"}},
    {"DUMP-2",
     "step",
     "every cell that a step uses names a page of the pool, not the null block",
     {"∀ cell in use: 0 ≤ cell < pages, and it is not in the null block",
      "Such a cell was never set, or was cleared too soon.", "",
      "Pages of 4, a request of 6 tokens, and the row [0, 2], where block 0 is the null block."},
     {"contracts/dump_checks.cc", "check_cell"}},
    {"DUMP-3",
     "step",
     "a token's slot is the one that its table gives, and padding has none",
     {"slot(p) = P·table[r][⌊p/P⌋] + p mod P; for padding -1",
      "Writes follow the slots and reads the table, so they must agree.", "",
      "Pages of 4 and the row [1, 2]: position 5 belongs in slot 9, and has slot 10."},
     {"contracts/dump_checks.cc", "check_slots"}},
    {"DUMP-4",
     "step",
     "no two tokens of a step write one slot",
     {"∀ tokens t ≠ u: slot(t) ≠ slot(u), or both are -1", "One of the two tokens is lost.", "",
      "The slots of a step are [8, 9, 9]."},
     {"contracts/dump_checks.cc", "check_slots"}},
    {"DUMP-5",
     "step",
     "a page serves one group, and one place in a sequence",
     {"two cells in use name one page ⇒ the same group and column",
      "Prefixes can share a page only at the same position.", "",
      "r0 has the row [1, 2] and r1 the row [2, 0]."},
     {"contracts/dump_checks.cc", "check_cell"}},
    {"DUMP-6",
     "step",
     "query starts, sequence lengths, tables and slots describe the same batch",
     {"starts ascend from 0; query_len(r) ≤ seq_len(r); each request has a row and each token a "
      "slot",
      "Arrays from different steps are the mark of a buffer that was reused too soon.", "",
      "The query starts are [0, 2, 3], and the sequence lengths [1, 3]."},
     {"contracts/dump_checks.cc", "is_one_batch"}},

    {"FORMULA-1",
     "formula",
     "an address formula is within its bounds, and no step overflows",
     {"∀ arguments in range: the result is within its bounds ∧ each intermediate fits its type",
      "Overflow needs a high block id, which no small test has.", "",
      "page * 65536 in 32 bits, for page = 32768."},
     {"python/kvproof/_formula.py", "prove_formula"}},
};

}  // namespace

std::span<const Rule> rules() { return kRules; }

std::string headline(std::string_view id) {
  const auto* rule = std::ranges::find(kRules, id, &Rule::id);
  if (rule == std::end(kRules)) throw std::logic_error("no such rule: " + std::string(id));
  return absl::StrCat("FAILED  ", rule->id, "  ", rule->statement);
}

}  // namespace kvproof::contracts
