kvproof_layer(guessing
  SOURCES bounds.cc captured.cc flat_pools.cc flow.cc forms.cc growth.cc guesses.cc laws.cc pools.cc
          prove_launch.cc reader.cc relations.cc resizing.cc stated.cc trials.cc
  USES kvproof::triton_proofs absl::flat_hash_set absl::strings)
