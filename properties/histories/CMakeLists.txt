kvproof_layer(histories
  SOURCES chooser.cc config_file.cc entry_data.cc generator.cc geometry.cc history_file.cc
          kernel_inputs/file.cc kernel_inputs/flaws.cc kernel_inputs/generator.cc
          kernel_inputs/input.cc kernel_inputs/smaller.cc
          mutants.cc presets.cc request_rewrites.cc served_steps.cc shrinker.cc simplifications.cc
  USES kvproof::search kvproof::model)
