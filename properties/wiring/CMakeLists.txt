kvproof_layer(wiring
  SOURCES pipeline.cc
  USES kvproof::histories kvproof::picture)
