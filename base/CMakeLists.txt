kvproof_layer(words SOURCES words.cc USES kvproof::vocabulary absl::str_format)
add_subdirectory(files)
