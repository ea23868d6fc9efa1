kvproof_layer(ttir SOURCES kernel.cc launch.cc names.cc parser.cc scanner.cc USES kvproof::words absl::flat_hash_map absl::strings)
add_subdirectory(run)
