// The rows of the table of rules that are about an engine's own code.
{"KERNEL-1", "kernel", "a kernel's output is what its contract says",
 {"output = M.kernel(input), within the contract's tolerance",
  "Your kernel's output must equal what the reference model computes for the same input. Integers "
  "and copied bytes must be exact. Attention and FP8 entries have a tolerance.\n"
  "A kernel's own tests tend to use tidy tables, low block ids and no padding. A server does not.",
  "", "Pages of 4 tokens, table row [7, 3], position 5: the slot is 13. The kernel takes the "
      "first page for every position, and gives 29."},
 {"properties/kernel/judge.cc", "judge"}},
{"KERNEL-2", "kernel", "a kernel changes no memory but its output",
 {"changed bytes ⊆ the contract's output",
  "Your kernel may change only the elements that its contract says it writes. Its inputs, the "
  "rest of the cache, and the memory around each array must stay as they were.\n"
  "A stray write corrupts another request, while the kernel's own result looks right.",
  "", "A KV write is given slot -1 for padding, and writes that token to slot 0."},
 {"properties/kernel/judge.cc", "judge"}},
{"KERNEL-3", "kernel", "a kernel takes every legal input without an exception, fault or hang",
 {"∀ legal input: the call returns, and the device has no error",
  "Your function must return for every input that your conventions allow. It must not raise, "
  "crash, hang, or leave the GPU with an error.\n"
  "Odd inputs do occur in a server, such as a row without tokens, or a batch of nothing but "
  "padding.",
  "", "A batch has a row of no tokens, and the launcher divides by its length."},
 {"properties/kernel/check_kernel.cc", "run"}},
{"KERNEL-4", "kernel", "what a kernel returns has its output's shape and dtype",
 {"(shape, dtype)(returned) = (shape, dtype)(output)",
  "An array that your function returns must have exactly the shape and dtype that the contract "
  "and your conventions give that output.\n"
  "Right values can hide a wrong type. A slot that is returned in 32 bits is right only until the "
  "pool is large.",
  "", "For 3 tokens, a slot mapping returns an array of shape (3, 1)."},
 {"python/bind_kernel.cc", "observation_of"}},
{"KERNEL-5", "kernel", "a result does not depend on memory that its request does not own",
 {"memories m, m′ agree on the request's tokens and slots ⇒ result(m) = result(m′)",
  "Each case of attention, a state update or a fused write runs again, with different data in "
  "all memory that the request does not own. That data may be NaN. The request's outputs and "
  "slots must come out the same.\n"
  "Unowned memory holds whatever an earlier request left there. A kernel that loads it and "
  "multiplies by 0 keeps any NaN.",
  "", "A request has 5 tokens in pages of 4. The kernel loads all of its second page, where "
      "position 6 holds NaN, and multiplies that by 0."},
 {"properties/kernel/contracts.cc", "cases_of"}},
{"KERNEL-6", "kernel", "a result depends neither on block ids nor on the order of rows",
 {"∀ renumbering π of blocks or rows: result(π(input)) = π(result(input))",
  "Each case of a state update or a fused write runs again with the same data under other block "
  "ids, and with its rows in the opposite order. Each request's outputs and slots must come out "
  "the same.\n"
  "This finds a narrow index, or a slot or row that is left out, without knowing what the kernel "
  "computes.",
  "", "A kernel takes state index 0 for padding, although padding is -1. It updates a request's "
      "state in block 5, but leaves the same state alone in block 0."},
 {"properties/kernel/blind_contracts.cc", "blind_cases"}},

{"WIRE-1", "pipeline", "a step writes only the blocks that hold its own tokens",
 {"blocks changed by write() ⊆ the blocks of the step's own tokens",
  "kvproof compares your caches before and after each write(). Only the blocks that it assigned "
  "to this step's tokens, on this rank, may have changed. The null block is not among them. A "
  "copy() may change only its destination.\n"
  "Each kernel can be right while the table between them is in the wrong unit. Reading back does "
  "not show that, since the reader makes the same mistake.",
  "", "A block has 2 pages. r0 has block 3, and computes position 0. The table holds 3 where page "
      "6 belongs. Page 3 is in block 1, so block 1 is written."},
 {"python/kvproof/_wiring/judge.py", "check_ownership"}},
{"WIRE-2", "pipeline", "a request reads back what was written for its prefix",
 {"∀ p: read(r, p) = stamp(tokens(r)[0..p])",
  "After each step, your read() must return the right stamp for every position that attention "
  "would read. That includes positions from earlier steps, and from a shared prefix.\n"
  "The writer finds a token by its slot, and the reader by the table. If the two disagree, "
  "attention reads other tokens' data.",
  "", "r0 and r1 have table rows 0 and 1, and a step has only r1. The reader uses its batch row, "
      "0, and gets r0's tokens."},
 {"python/kvproof/_wiring/judge.py", "check_stamps"}},
{"WIRE-3", "pipeline", "a pipeline serves every request without an exception, fault or hang",
 {"∀ history: every call returns",
  "Your constructor and your methods must return for every history, up to a request of "
  "max_model_len tokens. They must not raise, crash, hang, or leave the GPU with an error.\n"
  "Some mistakes need a long request to show, such as a table that is too narrow.",
  "", "A table has a column for each block, where one for each page is needed. A request grows "
      "past half of max_model_len, and write() raises IndexError."},
 {"python/kvproof/_wiring/check.py", "run"}},
{"WIRE-4", "pipeline", "attention reads all that its row attends to, and nothing else",
 {"attended(r) = { stamp(tokens(r)[0..p]) : a query of r attends to p, and p is on this rank }",
  "If your pipeline has attended(), it must return each of those stamps once, in any order. It "
  "finds them by the lengths that your own code gives to attention.\n"
  "read() is told which positions to read, so it cannot show a length that is wrong. A reader that "
  "goes too far meets rejected drafts, or what a block's last owner left.",
  "", "An entry pools 4 tokens, and r0 has 6. The length is rounded up to 2 entries, so attention "
      "reads an entry that nobody has written."},
 {"python/kvproof/_wiring/judge.py", "check_attended"}},

{"MGR-1", "manager", "a hit leaves a token to compute, and a step continues each request",
 {"0 ≤ hit < |tokens(r)|; each row starts at computed(r)",
  "A hit must be shorter than the request, so that at least one token is computed. With your own "
  "scheduler, each batch row must also name a live request, once, and start where that request's "
  "computed tokens end.\n"
  "The last token must run, or there are no logits to sample from. A row that starts elsewhere "
  "skips or repeats tokens.",
  "", "r0 computes [1, 2, 3, 4] and finishes. r1 arrives with the same four tokens, and hits 4."},
 {"properties/manager/scheduler.cc", "Server::take_hit"}},
{"MGR-2", "manager", "all that a step reads or writes is in a block of the pool, not the null one",
 {"∀ p read or written: 0 ≤ blk(r, g, ⌊p/B⌋) < num_blocks, and it is not the null block",
  "For every position that a step reads or writes, your table must have a block. Its id must be "
  "in the pool, and must not be the null block. The same goes for the blocks of states and "
  "copies.\n"
  "An id outside the pool is a stray access. The null block stands in every unused cell, so all "
  "requests would share what is written there.",
  "", "Blocks of 4. r0 computes position 3 with one draft, and has room for 4 tokens only: "
      "position 4 has no block."},
 {"properties/manager/worker.cc", "Worker::block_at"}},
{"MGR-3", "manager", "a block has one writer in a step",
 {"∀ b, step: |{r : r writes b}| ≤ 1",
  "Within one step, no block may be written twice: not by two requests, and not by one request "
  "for two of its groups or ordinals.\n"
  "The two writes race, and one writer then reads the other's tokens.",
  "", "Blocks of 4. r0 computes 6 tokens, and is forked without a copy of its open block. Both "
      "then compute position 6."},
 {"properties/manager/worker.cc", "Worker::write"}},
{"MGR-4", "manager", "attention reads what was computed for its own prefix, salt and adapter",
 {"∀ p that r attends to: read(r, g, p) = stamp(scope(r), tokens(r)[0..p])",
  "kvproof reads each position that attention would read, through your tables. Each must hold the "
  "stamp of the request's own tokens up to there, computed under the same salt and LoRA "
  "adapter.\n"
  "This is what the cache is for. A wrong hit changes the answer, and can leak one tenant's "
  "prompt to another.",
  "", "r0 computes [1, 2, 3, 4] with salt 1. r1 arrives with [1, 2, 3, 4, 5] and no salt, and "
      "hits r0's block."},
 {"properties/manager/worker.cc", "Worker::read_column"}},
{"MGR-5", "manager", "a step starts from the SSM state of its history, made before that step",
 {"the state that a row from position p reads, before the step's writes = stamp(scope(r), "
  "tokens(r)[0..p - 1])",
  "When a step continues a request at position p, the block that your states() names as the "
  "source must hold the state after exactly the first p tokens. An earlier step must have written "
  "that state. At position 0 the source must be none, or hold zeros, if your kernel reads it.\n"
  "A step reads its states before it writes anything. So unlike keys and values, a state cannot "
  "be hit in the step that computes it.",
  "", "Blocks of 1. One step has r0 with [1, 2, 3], and r1 with [1, 2, 3, 5]. r1 hits the state "
      "after 3 tokens, which r0 has not computed yet."},
 {"properties/manager/worker_states.cc", "Worker::read_state"}},
{"MGR-6", "manager", "no block counts as free twice, or while a request needs it",
 {"free + |blocks that requests need| ≤ size, and the free list has no repeats",
  "Your free_blocks() plus the blocks that running requests still need must not exceed the pool. "
  "If you give a free_list(), it must have no needed block, and no block twice.\n"
  "Such a block will be handed out to two requests, perhaps much later.",
  "", "r0 and r1 share block 1. Freeing r0 lowers the block's reference count twice. Block 1 is "
      "now free while r1 still runs."},
 {"properties/manager/worker_reports.cc", "Worker::report_too_many_free"}},
{"MGR-7", "manager", "once every request is gone, every block is free",
 {"no requests ⇒ within 16 steps, free = free at the start",
  "At the end of each history, kvproof aborts every request and runs up to 16 empty steps. By "
  "then free_blocks() must be back at its first value. Cached blocks that no request uses count "
  "as free.\n"
  "A leak on a rare path shrinks a server's pool over days.",
  "", "r0 computes 4 tokens in block 1. It is preempted, and the manager does not release the "
      "block. After r0 is aborted, one block is still taken."},
 {"properties/manager/worker_reports.cc", "Worker::report_leak"}},
{"MGR-8", "manager", "while the pool has never been short, a promised prefix is hit",
 {"the pool has never been short ⇒ hit ≥ what the declaration promises",
  "Your declaration's `reuses` promises which prefixes are cached. A request with such a prefix "
  "must hit it, less what `hit_alignment` and `hold_back_tokens` allow. The rule stops applying "
  "once the history has made half as many allocations as the pool has blocks, since eviction "
  "could then explain a miss.\n"
  "A lost hit still gives the right answer. It only costs time, so no other test sees it.",
  "", "The adapter declares `computed_tokens`. r0 computes 8 tokens and goes on running. r1 "
      "arrives with those 8 and one more, and hits 0."},
 {"properties/manager/scheduler.cc", "Server::judge_hit"}},
{"MGR-9", "manager", "the KV events announce every block that is hit, and none that is gone",
 {"blocks that are hit ⊆ replay(events) ⊆ blocks that are cached",
  "kvproof follows your events as a router would. By the end of a step, every full block that was "
  "hit must have had a Stored event, with no Removed event between that and the hit. A Stored "
  "event counts only after that of its parent. If a block has a Stored event and no Removed "
  "event, some block of the pool must still hold its data, so evicting a block is noticed once it "
  "is overwritten. A block that is never hit need not be announced.\n"
  "A router with a wrong picture of the cache sends requests to a server that lacks their prefix.",
  "", "r0 computes and caches a block, with no Stored event. r1 hits it."},
 {"properties/manager/router.cc", "Router::end_step"}},
{"MGR-10", "manager", "a manager takes every legal call without an exception, crash or hang",
 {"∀ history: every call returns",
  "Your factory and every method of your adapter must return, for every call that the protocol "
  "and your declaration allow. A refusal is fine. An exception, a crash or a hang is not.\n"
  "A failed assertion in a scheduler takes the whole server down.",
  "", "r0 is scheduled and aborted in one step, and free() raises KeyError."},
 {"properties/manager/live.h", "calling"}},
{"MGR-11", "manager", "with nothing else running, a request that fits the pool runs to its end",
 {"no arrivals ∧ every request fits ⇒ some token runs within 64 steps, and some request gets further",
  "Many histories end by stepping until every request is done. A request fits if it needs at most "
  "half the pool, or if a new manager with the same limits serves it. Where kvproof chooses the "
  "batches, it aborts all other requests before it blames your manager.\n"
  "A manager that cannot evict, or has lost count of its requests, gives no wrong answer. It gives "
  "none.",
  "", "r0 fills the pool and finishes. Its blocks count as free, but are never evicted, so r1 is "
      "refused for ever."},
 {"properties/manager/liveness.cc", "Server::stall"}},
{"MGR-12", "manager", "a transfer can be done, and sends another engine the request's own data",
 {"when a send lands, its sources hold stamp(scope(r), tokens(r)[0..p]) for each position p",
  "A transfer reads its sources when it lands, which may be 8 steps after it starts. It may fetch "
  "only what the other engine has. A transfer into a pool is judged by whoever reads its data, "
  "under MGR-4 and MGR-5.\n"
  "The engine that receives wrong data cannot tell.",
  "", "r0 finishes, and its blocks are to be sent. They are freed at once, and r1 writes one before "
      "the transfer lands."},
 {"properties/manager/transfers.cc", "Transfers::check_sent"}},

{"DUMP-1", "step", "a table has a column for every token of every request",
 {"∀ r: ⌈seq_len(r)/P⌉ ≤ columns",
  "The table in a dump must be wide enough for its longest request: its columns times the tokens "
  "of a page must reach the sequence length.\n"
  "A kernel silently skips the tokens past the last column, or looks them up in the next "
  "request's row. A narrow table often holds block ids where pages belong.",
  "", "Pages of 4. A request has 6 tokens and needs two columns, but the table has one."},
 {"properties/engine/dump_checks.cc", "check_row"}},
{"DUMP-2", "step", "every cell that a step uses names a page of the pool, not the null block",
 {"∀ cell in use: 0 ≤ cell < pages, and it is not in the null block",
  "Each table cell that covers tokens which the step reads or writes must hold a page index "
  "inside the pool, and not the null block. Other cells may hold anything.\n"
  "Such a cell was never set, or was cleared too soon. Attention then reads memory that is not "
  "the request's.",
  "", "Pages of 4, and 0 is the null block. A request has 6 tokens and the table row [0, 2], so "
      "its first 4 tokens have no page."},
 {"properties/engine/dump_checks.cc", "check_cell"}},
{"DUMP-3", "step", "a token's slot is the one that its table gives, and padding has none",
 {"slot(p) = P·table[r][⌊p/P⌋] + p mod P; for padding -1",
  "Each slot in a dump must equal the slot computed from the request's table row and the token's "
  "position. A ring has one cell, and its slot is R·cell + p mod R. In a pooled group, the last "
  "token of an entry has the slot above divided by K, and every other token has `pad_slot`. So "
  "does a padding token, which is one in a padding row or past the last query start. Among "
  "several ranks, p counts only this rank's tokens, and the others have `pad_slot`.\n"
  "Writes follow the slots, and reads follow the table. If they disagree, a token is not read "
  "from where it was written.",
  "", "Pages of 4, and the table row [1, 2]. Position 5 belongs in slot 2 × 4 + 1 = 9, but has "
      "slot 10."},
 {"properties/engine/dump_checks.cc", "check_slots"}},
{"DUMP-4", "step", "no two tokens of a step write one slot",
 {"∀ tokens t ≠ u: slot(t) ≠ slot(u), or both are -1",
  "Within one group, the slots of a step must all differ, except for `pad_slot`. A request may "
  "only repeat a slot by going round its own ring.\n"
  "One token would overwrite the other's keys and values.",
  "", "The slots of a step are [8, 9, 9]."},
 {"properties/engine/dump_checks.cc", "check_slots"}},
{"DUMP-5", "step", "a page serves one group, and one place in a sequence",
 {"two cells in use name one page ⇒ the same group and column",
  "Two table cells that the step uses may name the same page only if they are in the same group "
  "and the same column. Groups that overlay one tensor must not use overlapping pages. A ring is "
  "never shared.\n"
  "Requests can share a prefix, but a prefix is at the same positions in both. Any other sharing "
  "means that a page was handed out twice.",
  "", "r0 has the table row [1, 2], and r1 has [2, 3]. Page 2 is in column 1 of r0, and in column "
      "0 of r1."},
 {"properties/engine/dump_checks.cc", "check_cell"}},
{"DUMP-6", "step", "query starts, sequence lengths, tables and slots describe the same batch",
 {"starts ascend from 0; query_len(r) ≤ seq_len(r); each request has a row and each token a slot",
  "The arrays of a dump must fit together. The query starts ascend from 0, with one more than "
  "there are requests. No request has more new tokens than its length, or is longer than "
  "max_model_len. Every request has a table row, and every token a slot. Two equal starts are a "
  "row with no tokens, and spare rows and slots are allowed. An indptr table ascends, and its "
  "rows and the lengths of their last pages agree with the sequence lengths.\n"
  "Arrays that do not fit often come from different steps, because a buffer was reused too soon.",
  "", "The query starts are [0, 2, 3], and the sequence lengths [1, 3]. The first request has 2 "
      "new tokens, but a length of 1."},
 {"properties/engine/dump_batch.cc", "check_batch"}},
{"DUMP-7", "step", "every slot lies in the pool, and not in the null block",
 {"∀ slot ≠ -1: 0 ≤ slot < pages · rows, and its page is not the null block",
  "Where the dump has no table cell to compute a slot from, the slot must still be one of the "
  "pool's.\n"
  "A write to any other slot lands in another tensor, or in the block that all padding shares.",
  "", "The pool has 10 pages of 16 tokens, and a token has slot 160."},
 {"properties/engine/dump_checks.cc", "check_lone_slot"}},
{"DUMP-8", "step", "a page has one writer, and others read only what that one has filled",
 {"r writes page p ∧ s ≠ r uses p ⇒ s does not write p ∧ rows(s, p) ≤ rows(r, p)",
  "At most one request of a step writes into a page. Another may read the page, as after a hit on "
  "a prefix that this very step computes, but no further than the writer has filled it. A state "
  "is read before it is written, so no request may start from a state that another writes.\n"
  "A page that is partly filled must be copied before it is shared. Otherwise each request reads "
  "the other's tokens.",
  "", "Pages of 16. Requests of 20 and 22 tokens both have the table row [1, 2]."},
 {"properties/engine/dump_checks.cc", "check_writers"}},
{"DUMP-9", "step", "requests that share a page share the pages before it",
 {"table[r][c] = table[s][c] ⇒ table[r][c-1] = table[s][c-1]",
  "The keys in a page depend on all the tokens before them. But vLLM may hold one prefix in two "
  "pages. So unless `strict` is set, this is only a warning, and only for a page that the step "
  "writes.\n"
  "Otherwise the cell is left over from an earlier request in that row.",
  "", "r0 has the table row [1, 2, 3], and r1 has [6, 7, 3]."},
 {"properties/engine/dump_checks.cc", "check_pages_before"}},
{"DUMP-10", "step", "a padding row names no live state",
 {"seq_len(r) = 0 ⇒ table[r][0] is the null block, in a state or a ring",
  "In a group of states or rings, a padding row must not name a page that the step uses. One that "
  "names any other page of the pool gives a warning.\n"
  "Kernels of states take no slots. They run every row of a padded batch, and write to the state "
  "that its cell names.",
  "", "The sequence lengths are [9, 0], and both rows name state 2."},
 {"properties/engine/dump_checks.cc", "check_padding_rows"}},

{"FORMULA-1", "formula", "an address formula is within its bounds, and no step overflows",
 {"∀ arguments in range: the result is within its bounds ∧ each intermediate fits its type",
  "For all inputs in the ranges that you give to prove_formula, your function's result must lie "
  "within your bounds. No intermediate value may overflow its integer width, nothing negative may "
  "be divided, and no table may be read out of range.\n"
  "An overflow needs a high block id, which no small test has.",
  "", "A formula computes page * 65536 in 32 bits. For page 32768 the product is 2^31, which "
      "overflows."},
 {"python/kvproof/_formula/prove.py", "prove_formula"}},
