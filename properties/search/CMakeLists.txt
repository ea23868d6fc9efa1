kvproof_layer(search
  SOURCES corpus.cc coverage.cc job.cc known_failures.cc last_words.cc ledger.cc library.cc
          progress.cc report.cc report_text.cc rules.cc sandbox.cc search.cc settings.cc shrinking.cc signals.cc
          together.cc whereabouts.cc
  USES kvproof::files kvproof::words absl::symbolize rapidcheck Threads::Threads ${CMAKE_DL_LIBS})
