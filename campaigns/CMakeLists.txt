find_package(pugixml REQUIRED)

kvproof_layer(campaigns
  SOURCES campaign.cc corpus.cc junit.cc known_failures.cc manager_target.cc merge.cc mutants.cc
          report.cc report_file.cc sandbox.cc signals.cc
  USES kvproof::managers kvproof::picture absl::str_format nlohmann_json::nlohmann_json pugixml::pugixml Threads::Threads)
