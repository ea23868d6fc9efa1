kvproof_layer(dumps
  SOURCES dump.cc dump_batch.cc dump_checks.cc dump_readings.cc dump_report.cc dump_schedule.cc
  USES kvproof::search kvproof::model)
