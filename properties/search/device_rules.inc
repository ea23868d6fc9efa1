// The rules for work that a device does later than it is queued.
{"DEVICE-1", "device", "two accesses to the same bytes are ordered",
 {"a and b touch one byte, and one of them writes it ⇒ a stream, an event or a wait of the host orders them",
  "That goes for kernels, copies, transfers and the host itself. It is a failure also when this "
  "order happened to be harmless. The host may write what it already holds.\n"
  "On a card the other order comes only under load, and seldom twice.",
  "", "A request ends while one more of its steps is in flight. Its block goes to a load from the "
      "host, whose stream does not wait for that step."},
 {"properties/device/allocations.cc", "use"}},
{"DEVICE-2", "device", "memory outlives the work on it",
 {"freed ⇒ all work on it is done, is ordered before its own stream, or was made known to the allocator",
  "torch's allocator hands freed memory out again at once, on the stream for which it was made. It "
  "waits for another only after `record_stream`, or for a copy of its own from pinned memory.",
  "", "A tensor of draft tokens is dropped while a second stream has yet to download it."},
 {"properties/device/allocations.cc", "release"}},
{"DEVICE-3", "device", "a copy stays inside memory that the device can reach",
 {"∀ piece of a batch of copies: its source and its target lie in allocations of a card, or in pinned ones",
  "Such copies are given raw addresses, and nothing checks them.",
  "", "A host pool has blocks of four pages, and a copy multiplies by that twice."},
 {"properties/device/device.cc", "copy"}},
