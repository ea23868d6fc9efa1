kvproof_layer(files
  SOURCES json_input.cc saving.cc token_lists.cc
  USES kvproof::vocabulary absl::str_format $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
