kvproof_layer(wiring
  SOURCES domain.cc history_file.cc plan.cc
  USES kvproof::histories kvproof::picture)
