kvproof_layer(search
  SOURCES campaign.cc corpus.cc known_failures.cc report.cc rules.cc sandbox.cc signals.cc
  USES kvproof::files kvproof::words rapidcheck Threads::Threads)
