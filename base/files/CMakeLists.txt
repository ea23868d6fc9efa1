kvproof_layer(files
  SOURCES json_input.cc saving.cc shell_word.cc spelling.cc text_input.cc token_lists.cc
  USES kvproof::vocabulary absl::cleanup absl::str_format $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
