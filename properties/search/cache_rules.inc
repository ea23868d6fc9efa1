// The rows of the table of rules that are about kvproof's own cache, by id.
{"BOOK-1", "internal", "every count and link that the manager keeps agrees with a recount",
 {"∀ kept count k: k = recount(k); ∀ x, g: node(tree(x, g)) = x",
  "The manager keeps reference counts for blocks and nodes, counts of free and queued blocks, and "
  "links between nodes and blocks. Each must equal what a fresh walk of all requests and nodes "
  "gives.\n"
  "A count that is too low frees a block in use, and one that is too high leaks it. Either shows "
  "only long after the mistake.",
  "", "A commit takes a reference to a tree node and never drops it. The node's count is 2, and a "
      "recount finds 1."},
 {"impl/audit.cc", "audit"}},
{"DATA-1", "contract", "attention reads what was written for that prefix",
 {"∀ p that r attends to: read(r, g, p) = stamp(scope(r), tokens(r)[0..p], g)",
  "After a step, kvproof reads every token that attention would read in a full or window group, "
  "and every whole entry of a compressed group, through the real table. "
  "Each must hold the stamp of the request's own tokens up to that "
  "position.\n"
  "This is what the cache is for. Wrong keys and values change the model's answer without any "
  "error.",
  "", "Blocks of 4. r0 has 6 tokens and forks r1, but the open block is not copied. In its next "
      "step, r1 reads position 4 and finds no stamp."},
 {"properties/cache/device_checks.cc", "tokens_read_back"}},
{"DATA-2", "contract", "a pooled entry is made of exactly its own tokens",
 {"∀ whole entry e: read(r, g, e) ≈ pool(tokens K·e .. K·e + K - 1)",
  "Each complete entry of a pooled group is read back. It must be the weighted average of its own "
  "K tokens, within FP8's rounding.\n"
  "An entry that spans two steps takes its first tokens from the ring. If the ring held other "
  "tokens, the entry still looks plausible, and top-k silently picks worse.",
  "gather-finds-the-entry ring-keeps-needed-rows ring-bound-is-exact values-avoid-scales "
  "entry-items-cover-once entry-has-one-maker entry-reads-its-tokens ring-gets-the-last-tokens "
  "lanes-cover-the-channels tiles-cover-the-entries",
  "Entries have 2 tokens, and the ring only 2 rows. A step computes position 0 and drafts at 1 "
  "and 2, so position 2 overwrites position 0 in the ring. Both drafts are rejected. Entry 0 is "
  "then made from a rejected draft."},
 {"properties/cache/device_checks.cc", "entries_read_back"}},
{"DATA-3", "contract", "a step starts from the SSM state of exactly its history",
 {"the state that a row from position p reads = stamp(scope(r), tokens(r)[0..p - 1], g)",
  "When a step continues a request at position p, the SSM state that it reads must be the state "
  "after exactly the first p tokens.\n"
  "A state cannot be rewound, and does not say which tokens went into it. From a wrong state, "
  "every later token is wrong.",
  "", "A step computes 1 token and 2 drafts, and both drafts are rejected. The next step reads "
      "the state after 3 tokens, and not the state after 1."},
 {"properties/cache/device_checks.cc", "states_read_back"}},
{"EVENT-1", "contract", "replaying the KV events rebuilds the tree, with its tiers",
 {"replay(all events so far) = {(x, g, tier(tree(x, g)))}",
  "A listener starts with an empty tree and applies every KV event in order. It must end up with "
  "the manager's tree: the same nodes, the same groups cached, and each block in the same tier.\n"
  "A router mirrors the tree from these events. With a wrong mirror, it sends requests to a "
  "server that lacks their prefix.",
  "", "A cached block moves to the host. An event removes it from the device, but none stores it "
      "on the host. The listener believes that the block is gone."},
 {"properties/cache/ownership_checks.cc", "events_rebuild_the_tree"}},
{"INDEX-1", "contract",
 "a table row holds the pages of the blocks that its request locks, and else kBadPageIndex",
 {"paged: table(g)[row(r)][f·o + j] = (locked(r, g, o) ? f·blk(r, g, o) + j : -1), for j < f\n"
  "ring, ssm: cell 0 is the locked live block, and cell i the state after the ith draft\n"
  "every other cell is -1",
  "kvproof reads the tables back from the device. Each locked block must appear as its pages, in "
  "the columns of its ordinal. Every other cell must be -1, in unused rows too.\n"
  "Kernels trust the table. A table of block ids in place of pages even passes a short write and "
  "read-back, since both go to the same wrong place.",
  "expansion-keeps-address update-in-row drafts-have-own-cells lock-sets-one-cell "
  "release-clears-one-cell",
  "A block has 5 pages, and r0 locks block 1 at ordinal 0. Column 0 should hold page 5, but holds "
  "the block id 1."},
 {"properties/cache/device_checks.cc", "tables_expand_locked_blocks"}},
{"INDEX-2", "internal", "locking a block finds kBadPageIndex in its cell",
 {"lock(r, g, o) ⇒ cell(r, g, o) = -1 before",
  "The manager keeps a page-index cell for each ordinal of a request, which names the block that "
  "is locked there. When it locks a block, that cell must still be empty (-1).\n"
  "Overwriting a cell forgets the earlier lock. That block then leaks, or is read after it has "
  "been reused.",
  "lock-sets-one-cell rebase-replaces-one-cell resume-restores-the-row bad-ordinal-has-no-cell",
  "r0 is suspended, but its cell for ordinal 0 still names a block. r0 resumes, and its lock "
  "finds that block in place of -1."},
 {"impl/rules.h", "lock_finds"}},
{"INDEX-3", "internal",
 "releasing a lock finds its own block in the cell, or kBadPageIndex under kBadBlockOrdinal",
 {"release(r, g, o) ⇒ found = (o = -1 ? -1 : blk(r, g, o))",
  "When the manager releases a lock, the request's page-index cell for that ordinal must name the "
  "very block that is released. A ring or a state has no ordinal and so no cell; releasing one "
  "must find -1.\n"
  "Any other value means that the wrong block is being released. A check that forgets the "
  "exception for rings and states fails on every request that has one.",
  "release-clears-one-cell rebase-replaces-one-cell suspend-clears-the-row "
  "bad-ordinal-has-no-cell",
  "r0 has an SSM state in block 2, and closes. The release finds -1, but the manager's check "
  "expects block 2 and fails."},
 {"impl/rules.h", "release_finds"}},
{"INDEX-4", "contract",
 "live ssm and ring blocks, and only they, are locked under kBadBlockOrdinal",
 {"o = -1 ⇔ the block is a live ring or state",
  "A request's ring and running state belong to no range of positions, so they must be listed "
  "under the ordinal -1. Every block of a paged group, and every snapshot, must have a real "
  "ordinal.\n"
  "A ring or state at a real ordinal would be treated as an ordinary block. It could be shared or "
  "evicted while its request still overwrites it.",
  "bad-ordinal-has-no-cell",
  "r0 resumes, and its new SSM state is locked at ordinal 0 in place of -1."},
 {"properties/cache/request_checks.cc", "only_live_blocks_have_bad_ordinal"}},
{"INDEX-5", "contract", "an operation updates a table cell at most once",
 {"∀ updates u ≠ v of one operation: (g, row, o)(u) ≠ (g, row, o)(v)",
  "An operation sends the device a list of table updates. No two of them may be for the same "
  "group, table row and ordinal.\n"
  "One kernel launch applies all the updates in parallel. Of two updates to one cell, either "
  "could win.",
  "", "A commit swaps r0's first block for a published one. It sends one update that clears the "
      "cell, and a second that sets it."},
 {"properties/cache/request_checks.cc", "cell_is_updated_once"}},
{"MEM-1", "contract", "every access of a kernel is aligned and inside its buffer",
 {"∀ access of s bytes at i: 0 ≤ i ∧ i + s ≤ size(buffer) ∧ i mod alignment = 0",
  "Every load and store of kvproof's kernels must lie inside the buffer that it addresses, and be "
  "aligned for its type. Only the cpu backend can check this.\n"
  "A GPU lets most stray accesses pass, and faults only when the memory happens to be unmapped. "
  "So the bug hides until production.",
  "column-in-row update-in-row slot-in-pool byte-in-page page-in-block ring-rows-are-distinct "
  "pieces-cover-once grid-cells-are-distinct element-finds-its-row",
  "A write multiplies page and stride in 32 bits. For a high page the product overflows, and the "
  "address lies before the buffer."},
 {"properties/cache/device_checks.cc", "accesses_are_in_bounds"}},
{"MEM-2", "contract", "in one launch, no warp writes what another reads or writes",
 {"∀ warps v ≠ w: writes(v) ∩ (reads(w) ∪ writes(w)) = ∅",
  "Within one kernel launch, bytes that one warp writes must not be read or written by any other "
  "warp. Only the cpu backend can check this.\n"
  "Warps run in no fixed order, so the result would be a race.",
  "", "A list of copies has the same destination block twice, so two warps write the same bytes."},
 {"properties/cache/device_checks.cc", "warps_do_not_conflict"}},
{"MEM-3", "contract",
 "an operation writes no cache memory but its own tokens, and blocks that it gives a new use",
 {"changed bytes ⊆ the step's own tokens ∪ the blocks that are given a new use",
  "An operation may change only the bytes of the tokens that its step computes, and the blocks "
  "that it gives a new use, as by a copy or a transfer. All other cache memory must stay as it "
  "was.\n"
  "A writer and a reader that share one mistake agree with each other, so reading back shows "
  "nothing. Meanwhile they overwrite another request's data.",
  "rows-do-not-overlap page-in-block overlays-do-not-collide padding-has-no-address "
  "copy-moves-its-block runs-keep-their-heads",
  "Ring blocks have a padded stride, but a kernel takes them to be tightly packed. It writes the "
  "ring of block 3 into block 0."},
 {"properties/cache/device_checks.cc", "nothing_else_is_written"}},
{"MODEL-1", "refinement", "hits and refusals are the model's",
 {"(outcome, hit) = M.(outcome, hit)",
  "The manager and the reference model get the same operation. Both must accept it, or both "
  "refuse it for the same kind of reason. Their hits must have the same length.\n"
  "A longer hit serves data of other tokens, or unwritten memory. A shorter hit silently costs a "
  "prefill, and a needless refusal stalls a request.",
  "", "r0 caches a block with salt 1. A probe has the same tokens, no salt, and adapter 1. The "
      "model hits 0 tokens, and the manager hits the block."},
 {"properties/cache/refinement_checks.cc", "results_agree"}},
{"MODEL-2", "refinement", "each request has the model's state, lengths and places",
 {"∀ r: (state, n, h, a, c, {(g, o, locked)})(r) = M.(the same)",
  "Each request must look the same in the manager as in the reference model. That covers whether "
  "it is active and still committing, its lengths, the groups and ordinals at which it has "
  "blocks, and which of those are locked. Block ids may differ.\n"
  "Such a difference does no harm at first. Without this rule it would show many operations "
  "later, far from its cause.",
  "", "r0 is created. In the model it may still commit, but the manager has marked it as stopped."},
 {"properties/cache/refinement_checks.cc", "requests_agree"}},
{"MODEL-3", "refinement", "the tree has the model's nodes, with the same groups cached",
 {"{(x, g) : tree(x, g) exists} = {(x, g) : M.tree(x, g) exists}",
  "The manager's prefix tree must have exactly the prefixes that the reference model's tree has. "
  "At each prefix, the same groups must have a block.\n"
  "A missing node or block is a lost hit. An extra one is a hit on data that may belong to other "
  "tokens.",
  "", "Blocks of 4. r0 computes and commits 6 tokens. The manager files the SSM state under the "
      "first 4 tokens, where the model has no snapshot."},
 {"properties/cache/refinement_checks.cc", "trees_agree"}},
{"MODEL-4", "refinement", "blocks are shared exactly as in the model",
 {"∃ a bijection π for each pool: blk = π ∘ M.blk ∧ tree = π ∘ M.tree",
  "The manager may choose other block ids than the reference model. But two uses, by requests or "
  "tree nodes, must share a block in the manager exactly if they share one in the model.\n"
  "Too little sharing wastes memory. Any other sharing makes a request read another prefix's "
  "data.",
  "", "r0 and r1 commit the same tokens. In the model r1 then uses r0's block, but in the manager "
      "r1 keeps its own."},
 {"properties/cache/refinement_checks.cc", "sharing_agrees"}},
{"MODEL-5", "refinement", "blocks would be evicted in the model's order",
 {"∀ pool, tier: droppable = π(M.droppable), as sequences",
  "In each pool and tier, the droppable blocks must be queued in the reference model's order: the "
  "lowest priority first, and then the least recently released.\n"
  "A wrong order gives no wrong answer. It only lowers the hit rate, so nothing else would notice "
  "it.",
  "", "r0 caches two blocks and closes. The model would evict the second block first, and the "
      "manager would evict the first."},
 {"properties/cache/refinement_checks.cc", "eviction_orders_agree"}},
{"MODEL-6", "refinement", "each block is in the same tier as in the model",
 {"∀ b: tier(π(b)) = M.tier(b)",
  "A block that the reference model has on the device must be on the device in the manager too. "
  "The same goes for the host.\n"
  "A block that is offloaded out of turn costs a transfer on its next hit.",
  "", "Two blocks are droppable, and one must go to the host. The model moves the older one, and "
      "the manager moves the newer."},
 {"properties/cache/refinement_checks.cc", "tiers_agree"}},
{"MODEL-7", "refinement",
 "each kernel alone, on bad input too, writes and reports exactly what the model says",
 {"∀ kernel k, input x: k(x) = M.k(x), in memory and in the error word",
  "Each of kvproof's kernels also runs without the manager, on random input that includes bad "
  "cells, slots and positions. The memory that it writes and the error that it reports must be "
  "the reference model's. One history in 31 starts with this check.\n"
  "A correct manager never hands a kernel bad input, so histories alone would leave the kernels' "
  "guards untested.",
  "", "A gather is given a cell that names a page past the pool. It copies from there and sets no "
      "error word."},
 {"properties/cache/per_kernel/cases.cc", "kernels_agree"}},
{"OWN-1", "contract", "every block in use lies in its group's pool",
 {"∀ named b of group g: first_block ≤ b < num_blocks + host_blocks, in pool(g)",
  "Every block id that a request or a tree node has must be one that its group's pool hands out, "
  "on the device or the host.\n"
  "Any other id is the null block, or memory that belongs to something else.",
  "", "A pool hands out the ids 1 to 7, and r0 is given block 0."},
 {"properties/cache/ownership_checks.cc", "blocks_are_in_their_pool"}},
{"OWN-2", "contract",
 "a block serves one group and ordinal, and is not shared while it can be written",
 {"two uses of b ⇒ the same g and o, at most one is a node, and neither can write",
  "Requests may share a block, and one tree node may have it too, but only for the same group and "
  "ordinal. A block that a request can still write to must be that request's alone. That means a "
  "ring, a state, or a block that is not yet full.\n"
  "A write to a shared block changes another request's answer, without any error.",
  "", "Blocks of 4. r1 hits 2 tokens of a cached block. It resumes without copying that block, so "
      "it would write into a block that is in the tree."},
 {"properties/cache/ownership_checks.cc", "block_has_one_purpose"}},
{"OWN-3", "contract", "every block is exactly one of free, droppable and in use",
 {"∀ pool, tier: free + |droppable| + |named by requests| = size; droppable = published ∖ named",
  "Count the blocks of each pool and tier. Those that a request locks or holds are in use. Those "
  "that only the tree has must be exactly the eviction queue. All others must be counted as "
  "free.\n"
  "A block in none of the three classes has leaked. A block in two of them will be handed out "
  "twice.",
  "", "A resize needs two blocks. It takes one, fails on the second, and does not give the first "
      "back. The pool now has one free block too few."},
 {"properties/cache/ownership_checks.cc", "no_block_leaks"}},
{"RANK-1", "contract",
 "exactly one rank stores each token of a paged group, and attends to each that top-k lists",
 {"∀ paged g, p with a slot in the model: |{k : slot on rank k of p ≠ -1}| = 1",
  "With context parallelism, each token that a paged group stores must get a slot on exactly one "
  "rank, and -1 on all others. The same holds for each token in a top-k list.\n"
  "Attention never sees a token that is on no rank. It counts a token on two ranks twice.",
  "token-has-one-owner runs-keep-their-order rank-has-every-block",
  "There are two ranks, and both take themselves for rank 0. Position 0 gets a slot on both."},
 {"properties/cache/device_checks.cc", "each_token_has_one_owner"}},
{"REFUSE-1", "contract", "a refusal or a probe changes nothing and asks for no work",
 {"refused ∨ probe ⇒ state′ = state ∧ commands = ∅",
  "After a refused operation or a probe, every request, the tree and the pools must be exactly as "
  "before. There must be no device command and no event.\n"
  "A scheduler retries after a refusal. Whatever a refusal leaves behind piles up, just when "
  "memory is short.",
  "", "A resize evicts one cached block, finds that it needs a second, and is refused. The "
      "evicted block stays lost."},
 {"properties/cache/request_checks.cc", "refusal_changes_nothing"}},
{"REFUSE-2", "contract", "a refusal says why",
 {"refused ⇒ detail ≠ \"\"",
  "The result of a refused operation must carry a reason: a `detail` text that is not empty.\n"
  "Without it, an engine's log cannot tell a full pool from a full table or a wrong call.",
  "", "A create is refused because every table row is taken, and its `detail` is empty."},
 {"properties/cache/request_checks.cc", "refusal_says_why"}},
{"REQ-1", "contract",
 "a request has a table row to itself, and committed <= history <= scheduled <= capacity <= "
 "max_model_len",
 {"0 ≤ n(r) ≤ h(r) ≤ h(r) + a(r) ≤ c(r) ≤ max_model_len; r ≠ s ⇒ row(r) ≠ row(s)",
  "No two requests may have the same table row. A request's lengths must be in order: it commits "
  "only tokens that it has computed, schedules only tokens that it has blocks for, and stays "
  "within max_model_len.\n"
  "Every address is computed from the row and these lengths. Two requests in one row overwrite "
  "each other's cells.",
  "", "r0 is closed while its step is in flight, so it lives on. Its table row is given to the "
      "new request r1 anyway."},
 {"properties/cache/request_checks.cc", "lengths_are_ordered"}},
{"REQ-2", "contract",
 "a request has every block that it can still read or write, locked if active and else held, and "
 "none past its capacity",
 {"paged g ∧ o < ⌈c(r)/B⌉ ∧ ¬stale(g, o, h(r)) ⇒ blk(r, g, o) exists; o ≥ ⌈c(r)/B⌉ ⇒ none\n"
  "resumed(r) ⇒ each ring and state exists; all of these are locked ⇔ active(r)",
  "A request must have a block at every ordinal within its capacity, except for stale ones, and "
  "none beyond. Once resumed, it must also have its rings and states. These blocks are locked "
  "while it is active, and held while it is suspended.\n"
  "A block that is given up too soon goes to another request while attention still reads it.",
  "window-reads-nothing-stale stale-range-never-shrinks",
  "Blocks of 4 and a window of 4. r0 has 5 tokens and 2 drafts. The manager counts the drafts, "
  "and releases the first block. If the drafts are rejected, position 5 needs positions 2 and 3 "
  "from it."},
 {"properties/cache/request_checks.cc", "needed_blocks_are_pinned"}},
{"REQ-3", "contract",
 "a stale block is never locked, and is held only while a later commit could publish it",
 {"stale(g, o, h(r)) ∧ blk(r, g, o) exists ⇒ ¬locked ∧ committing(r) ∧ o ≥ ⌊n(r)/B⌋",
  "Once a sliding window has left a block behind, the request must unlock it. The request may go "
  "on holding it only if the block is not committed yet and the request is still committing. "
  "Otherwise it must release the block.\n"
  "If not, a window's memory grows with the context, and the pool runs dry for nothing.",
  "", "r0 holds a stale block that it has not committed. It calls stop_committing, and still "
      "holds the block."},
 {"properties/cache/request_checks.cc", "stale_blocks_are_released"}},
{"REQ-4", "contract",
 "a request holds the snapshots that its hit ends at until its first resume, and no others",
 {"snapshots(r, g) = (¬resumed(r) ∧ h(r) > 0 ? {⌈h(r)/B⌉ - 1} : ∅), for each ssm group g",
  "A request that is created with a hit must hold each ssm group's snapshot for that length. Its "
  "first resume copies the snapshot into its own state, and must release it. A request holds no "
  "snapshot at any other time.\n"
  "A snapshot that is not held could be evicted between the hit and the copy. One that is held "
  "for longer takes a block for nothing.",
  "", "r1 is created with a hit of 4 tokens, but does not hold the snapshot after those 4 tokens."},
 {"properties/cache/request_checks.cc", "snapshots_are_held_until_resume"}},
{"REQ-5", "contract",
 "committed length and history never shrink, and a request that has stopped commits no more",
 {"n′(r) ≥ n(r) ∧ h′(r) ≥ h(r); ¬committing(r) ⇒ ¬committing′(r) ∧ n′(r) = n(r)",
  "No operation may lower a request's committed length or its history length. Once a request has "
  "stopped committing, it never starts again, and its committed length stays fixed.\n"
  "A request that went back would rewrite blocks that others may share by now. A request that has "
  "stopped has released the stale blocks that another commit would need.",
  "", "r0 has committed 4 tokens, and is suspended. Afterwards its committed length is 0."},
 {"properties/cache/request_checks.cc", "requests_only_go_forward"}},
    {"RUN-1",
 "contract",
 "the manager and kernels take every history without an exception, crash or hang",
 {"∀ operation: it ends within the time-out, with no signal or exception",
      "A cache that crashes takes every request of its server with it. A hang is an operation that "
      "takes longer than --timeout.",
      "", "create r0, resume r0, resize r0 to 7: the manager never returns from the resize."},
 {"properties/search/sandbox.cc", "ask_worker"}},
{"SLOT-1", "contract", "no position leaves its table, and no page its pool",
 {"∀ lookup of position p: ⌊p/P⌋ < columns ∧ the cell names a page of the pool",
  "Each position that a kernel looks up must have a column in its table row, and that cell must "
  "name a page of the pool. kvproof's kernels check this, and set an error word if not. In a "
  "valid history none may do so.\n"
  "A kernel without that guard would read the next request's cells, or memory outside the pool.",
  "column-in-row slot-in-pool",
  "A ring of 4 tokens has a table of one column, but goes through the slot mapping for paged "
  "groups. Position 4 asks for column 1."},
 {"properties/cache/device_checks.cc", "no_kernel_reports"}},
{"SLOT-2", "contract",
 "each token maps to its own place in its request's block, and padding to none",
 {"full, window: slot(r, g, p) = B·blk(r, g, ⌊p/B⌋) + p mod B\n"
  "pooled: ⌊that/K⌋ if p closes an entry, else -1; ring: R·b + p mod R; ssm: b; padding: -1\n"
  "with ranks, B and p are the owner's, and other ranks have -1 for a paged group",
  "The slot that the kernel computes from the table must equal the slot that the model computes "
  "from the request's blocks. The slot is -1 for padding, for another rank's token, and in a "
  "pooled group for a token that closes no entry.\n"
  "A write goes wherever its slot says, whoever owns that memory.",
  "expansion-keeps-address padding-has-no-address drafts-have-own-cells ring-rows-are-distinct",
  "Blocks of 4, and r0 has blocks 1 and 3. Position 5 belongs in slot 3 × 4 + 1 = 13, but the "
  "kernel gives 5."},
 {"properties/cache/device_checks.cc", "slots_are_right"}},
{"STEP-1", "contract", "a step's batch continues each request where its last step ends",
 {"∀ row of r: (table row, first position) = (row(r), h(r) + a(r))",
  "The batch that the manager sends to the device must match the step. Each batch row has its "
  "request's table row, token count and drafts. It starts right after the tokens that the request "
  "has computed or already scheduled.\n"
  "A gap leaves tokens unwritten. An overlap overwrites tokens that other requests may share.",
  "", "r0 has computed 4 tokens, and steps again. Its batch row starts at position 0 in place of "
      "4."},
 {"properties/cache/request_checks.cc", "batch_is_the_step"}},
{"STEP-2", "contract",
 "a step keeps its table rows and the blocks that it reads or writes until it settles",
 {"r in an unsettled step ⇒ row′(r) = row(r) ∧ r keeps each block that the step uses",
  "While a step is in flight, each of its requests must keep its table row and every block that "
  "the step uses. That holds even if the request is closed, suspended or rebased meanwhile.\n"
  "The device runs behind the host. A block that is freed early can get a new owner, and then be "
  "overwritten by the old step.",
  "", "A step of r0 is scheduled. r0 is closed before the step settles, and its blocks are freed "
      "at once."},
 {"properties/cache/request_checks.cc", "unsettled_step_keeps_its_blocks"}},
{"TIER-1", "contract", "every block of an active request is on the device",
 {"active(r) ⇒ ∀ g, o: tier(blk(r, g, o)) = device",
  "With a host tier, only a suspended request may have blocks on the host. A resume must bring "
  "them all to the device, and none may be offloaded while the request is active.\n"
  "A table can name only device memory, so kernels cannot reach a block on the host.",
  "", "r0 resumes with two groups. To make room for the first group, the manager offloads r0's "
      "own block of the second. r0 is now active with a block on the host."},
 {"properties/cache/ownership_checks.cc", "active_blocks_are_on_device"}},
{"TOPK-1", "contract",
 "top-k yields the slots of the picked entries' tokens and of the open entry's, and no others",
 {"slots = [slot(r, g, p) : p in a picked entry or the open one, p ≤ query], padded with -1",
  "Sparse attention picks some pooled entries for each query. The slots that it then gets must be "
  "those of the picked entries' tokens, and of the tokens in the query's open entry. No token "
  "may lie after the query. Every unused column must be -1.\n"
  "Attention skips only negative slots. Any other filler makes it attend to somebody else's "
  "token.",
  "top-k-lists-own-tokens top-k-in-own-pages top-k-stays-in-its-row plain-table-is-unchanged "
  "fast-top-k-agrees",
  "A query has 3 tokens to attend to, in a list of 8 columns. The other 5 columns hold slot 0 in "
  "place of -1."},
 {"properties/cache/device_checks.cc", "top_k_selects_own_tokens"}},
{"TREE-1", "contract", "the tree holds exactly the nodes with a block at or below them",
 {"x ∈ tree ⇔ ∃ y at or below x, g: tree(y, g) exists",
  "Every node of the prefix tree must have a block for some group, or a descendant that has one. "
  "Every node's parent must be in the tree too.\n"
  "Empty branches would pile up without bound. A node without its parent can never be found.",
  "", "The only block of a leaf is evicted, and the empty leaf stays in the tree."},
 {"properties/cache/ownership_checks.cc", "tree_has_no_empty_branch"}},
{"TREE-2", "contract",
 "a block stays in the tree while a request that hit or committed all of it uses it",
 {"tree(x, g) = b = blk(r, g, o) = blk′(r, g, o) ∧ len(x) ≤ B⌊n(r)/B⌋ ⇒ tree′(x, g) = b",
  "Take a published block that a request uses, and whose tokens that request has all hit or "
  "committed. While the request goes on using the block, no operation may remove it from its tree "
  "node, or prune that node.\n"
  "Other requests would lose hits on data that is still in memory. The request itself would go on "
  "committing under a node that is gone.",
  "", "A node has an attention block that r0 uses, and an SSM snapshot that nobody uses. Evicting "
      "the snapshot prunes the whole node."},
 {"properties/cache/ownership_checks.cc", "used_block_is_never_evicted"}},
{"TREE-3", "internal",
 "every attached node can be reached from its scope's root, through whole blocks",
 {"∀ attached x: attached(parent(x)) ∧ whole(parent(x)) ∧ child(parent(x), tokens(x)) = x",
  "A node is attached if the manager counts it as part of the tree. Its parent must be attached "
  "too, and must be a root or stand for a full block. Looking up the node's tokens under that "
  "parent must find this very node.\n"
  "Blocks under a pruned parent take memory, but can never be hit. A walk from them to the root "
  "follows a dead link.",
  "", "The node at which r0 last committed is pruned. r0 commits another block, and the manager "
      "hangs it under the pruned node."},
 {"impl/audit.cc", "attached_nodes_can_be_found"}},
