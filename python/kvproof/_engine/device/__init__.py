"""torch's side of the device model: "cuda" tensors, streams, events and graphs, with no GPU."""
