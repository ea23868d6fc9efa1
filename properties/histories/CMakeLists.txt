kvproof_layer(histories
  SOURCES chooser.cc config_file.cc entry_data.cc generator.cc geometry.cc history_file.cc
          mutants.cc presets.cc request_rewrites.cc served_steps.cc shrinker.cc simplifications.cc
  USES kvproof::search kvproof::model)
