kvproof_layer(reports
  SOURCES junit.cc merge.cc report_file.cc
  USES kvproof::search pugixml::pugixml)
