kvproof_layer(device
  SOURCES allocations.cc device.cc extents.cc log.cc
  USES kvproof::search)
