// The rules for a whole engine, as it is deployed.
{"ENGINE-1", "engine", "a read returns what was written for that prefix",
 {"∀ layer, row, cell ∈ reads(row): memory[table(cell)] = stamp(layer, scope, tokens[0..cell])",
  "Every cell that a layer attends to must be found through the engine's own table, and hold what "
  "was written for this salt, this adapter and these tokens and images.\n"
  "Anything else gives a fluent answer to another prompt.",
  "", "A request is preempted after its blocks were cached and before they were written. It then "
      "hits them, and reads zeros."},
 {"properties/engine/serving/judge.cc", "check_cell"}},
{"ENGINE-2", "engine", "nothing writes over live data",
 {"a running request has read a cell, and will again ⇒ the cell stays as it is",
  "This holds in every step, also for a request that is not in it, and for a drafter's cache.\n"
  "The request that is harmed is not the one that is wrongly served, so the two are rarely seen "
  "together.",
  "", "A drafter is given no block for its next token. Its table still names an earlier request's, "
      "and it writes there."},
 {"properties/engine/serving/judge.cc", "check_held_cells"}},
{"ENGINE-3", "engine", "a step starts from the state of its prefix",
 {"∀ layer with a state, row: loaded = stamp(layer, scope, tokens[0..first - 1]), or zeros if first = 0",
  "That goes for the recurrence and for the last inputs of the convolution, after a hit, a copy to "
  "a new block, or accepted drafts.\n"
  "A state cannot be recomputed from the others, so all that follows is wrong.",
  "", "Two drafts are accepted. The next step has none, and loads the state from before them."},
 {"properties/engine/serving/states.cc", "run_states"}},
{"ENGINE-4", "engine", "the rest of a last page holds nothing foreign",
 {"∀ dense layer, row: no cell after its last token holds a state or a wider type",
  "Attention kernels load whole tiles, and multiply what lies past the end by zero. The bits of a "
  "state or of a wider type may be a NaN in this one, and zero times NaN is NaN.",
  "", "A block that held a float32 state goes to an attention layer, and is not zeroed."},
 {"properties/engine/serving/judge.cc", "check_rest_of_page"}},
{"ENGINE-5", "engine", "the layers are told the batch as it is",
 {"∀ token: input = tokens[position] or is a draft, it has a slot in the pool, and length = position + 1",
  "The runner must give the model each request's own tokens at their positions. Every layer's "
  "metadata must have a row for each request, with its length, and a slot for each cell.",
  "", "After a rejected draft, a length still counts it."},
 {"properties/engine/serving/batch.cc", "models_batch"}},
{"ENGINE-6", "engine", "a client gets the tokens that the model sampled",
 {"returned = output, and it ends at the limit or the stop token",
  "No token may be lost, repeated, or be a draft that was rejected.",
  "", "A request is preempted while its token is in flight, and then samples it a second time."},
 {"properties/engine/serving/server.cc", "take"}},
{"ENGINE-7", "engine", "the free list is sound",
 {"no block is in it twice, it is as long as it counts, and no request holds a block of it",
  "A corrupt list hands one block to two requests, perhaps hours later.",
  "", "A block is freed by an abort, and again when its transfer ends."},
 {"properties/engine/serving/pools.cc", "require_a_sound_free_list"}},
{"ENGINE-8", "engine", "no block leaks",
 {"every request has ended ⇒ every block is free",
  "A cached block that no request holds counts as free.",
  "", "A request that is aborted while it waits keeps the blocks of its hit."},
 {"properties/engine/serving/server.cc", "apply"}},
{"ENGINE-9", "engine", "every request ends",
 {"with no more arrivals, a token is returned within a bound of steps",
  "The pool always holds one request of the greatest length, so some request can always go on.",
  "", "Two requests each wait for a block that the other holds, and neither is preempted."},
 {"properties/engine/serving/server.cc", "apply"}},
{"ENGINE-10", "engine", "the engine does not raise, crash or hang",
 {"∀ legal history: every call returns",
  "An exception in the core ends the server, with every request on it.",
  "", "The scheduler checks for three free blocks, and then takes four."},
 {"properties/engine/serving/server.cc", "run"}},
{"ENGINE-11", "engine", "a hit that is owed is given",
 {"all requests so far fit the pool together ⇒ hit ≥ the whole blocks shared with a computed prompt",
  "The last token is never owed, and with a drafter nor is the last block. With windows or states, "
  "only a prompt that is repeated whole is owed anything.\n"
  "A lost hit changes no answer, so only the bill shows it.",
  "", "A key has the request's id in it."},
 {"properties/engine/serving/promises.cc", "promise"}},
{"ENGINE-12", "engine", "a drafter reads its own prefix",
 {"as ENGINE-1 and ENGINE-4, where a cell also depends on the next token",
  "The model verifies every draft, so this costs only speed. A check lists it, and fails for it "
  "only with `--strict-drafts`.",
  "", "At the end of a chunk, the drafter is given the prompt's last token in place of the next."},
 {"properties/engine/serving/judge.cc", "fault"}},
