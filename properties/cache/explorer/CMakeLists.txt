kvproof_layer(explorer
  SOURCES alphabet.cc built_in_spaces.cc expansion.cc explorer.cc orphans.cc space.cc state_key.cc
  USES kvproof::cache absl::flat_hash_set)
