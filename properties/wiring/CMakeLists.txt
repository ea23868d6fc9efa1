kvproof_layer(wiring
  SOURCES copies.cc domain.cc history_file.cc plan.cc
  USES kvproof::histories kvproof::picture)
