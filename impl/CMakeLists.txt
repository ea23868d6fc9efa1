kvproof_layer(impl
  SOURCES audit.cc block_pool.cc block_store.cc cache_manager.cc describe.cc device_tables.cc
          manager.cc radix_tree.cc
  USES kvproof::kernels absl::flat_hash_map absl::flat_hash_set absl::hash absl::inlined_vector)
