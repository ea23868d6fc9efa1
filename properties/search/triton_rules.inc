// The rows of the table of rules that are about Triton kernels, by id.
{"TRITON-1", "triton", "an access stays inside its view",
 {"∀ lane that is not masked off: its bytes are elements of the tensor that its pointer came from",
  "A pointer that comes from a tensor may load, store or update only that tensor's elements. The "
  "gaps between the rows of a strided view are outside it, though they are in its storage.\n"
  "A GPU faults only far from every allocation. Nearer, the kernel reads or overwrites another "
  "layer's cache in silence.",
  "", "A row has 100 elements and a block 128 lanes. The mask is `lane <= 100`, so the last row's "
      "program stores one element past the tensor."},
 {"ttir/run/access.cc", "outside_view"}},
{"TRITON-2", "triton", "no address overflows",
 {"∀ lane that is not masked off: no integer that its address comes from has wrapped",
  "An integer that does not fit its register must not decide an address. An overflow that cancels "
  "before the whole register is read is harmless, and so is one that reaches no live address.\n"
  "Triton multiplies a 32-bit index by a 32-bit stride in 32 bits. That overflows only in a pool "
  "of 2^31 elements or more, which no small test has.",
  "", "A kernel computes slot * 1024 with a 32-bit slot. For slot 2097152 the product is 2^31, so "
      "the store lands 2^31 elements below the pool."},
 {"ttir/run/access.cc", "wrapped_address"}},
{"TRITON-3", "triton", "padding writes nothing",
 {"∀ store or atomic that is not masked off: its address comes from no cell that holds the pad",
  "Engines pad a batch with a slot or index such as -1. No write may take its address from a cell "
  "that holds that value.\n"
  "Such a write lands just before the pool, or in a live row of it.",
  "", "The slots are [8, -1], and the kernel lacks its `if slot < 0: return`. The second program "
      "writes row -1."},
 {"proofs/triton/decide.cc", "decide"}},
{"TRITON-4", "triton", "a reserved row is not written",
 {"∀ store or atomic that is not masked off: it is outside the pool's reserved rows",
  "Engines keep the first row of a pool as a null block, which stands for what is absent. No "
  "kernel may write it.\n"
  "Every request that reads the null block would see what was written there.",
  "", "Row 0 of a pool of states is reserved, and the state indices are [3, 0]. The second program "
      "stores its new state in row 0."},
 {"proofs/triton/decide.cc", "decide"}},
{"TRITON-5", "triton", "no two programs race",
 {"two programs touch one byte ⇒ both load, or both are atomic, or their order changes nothing",
  "A launch runs its programs in any order, or at once. No program may store to a byte that "
  "another loads or stores, unless the store leaves it as it is or an atomic orders the two. Two "
  "lanes of one store may share an address only if they store the same value.\n"
  "The result of a race depends on the card and on its load, so a test passes almost every time.",
  "", "A kernel leaves the head out of its offset. The programs of heads 0 and 1 then store "
      "different values to one row."},
 {"ttir/run/access.cc", "race"}},
{"TRITON-6", "triton", "the kernel's own assertions hold",
 {"∀ tl.device_assert(c) and tl.assume(c) that is reached: c",
  "What a kernel asserts or assumes must be true in every lane.\n"
  "Triton leaves assertions out unless it is debugging, and optimizes with assumptions that it "
  "never checks.",
  "", "A kernel has `tl.assume(stride > 0)`, and is launched on an expanded tensor whose stride "
      "is 0."},
 {"ttir/run/control_steps.cc", "assertion"}},
