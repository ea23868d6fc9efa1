kvproof_layer(dumps
  SOURCES dump.cc dump_checks.cc
  USES kvproof::search kvproof::model)
