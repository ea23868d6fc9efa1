kvproof_layer(impl
  SOURCES audit.cc block_pool.cc block_store.cc block_store_match.cc cache_manager.cc describe.cc
          device_tables.cc executor.cc item_codes.cc manager.cc radix_tree.cc radix_tree_covers.cc
          room.cc
  USES kvproof::kernels absl::btree absl::flat_hash_map absl::flat_hash_set absl::hash
       absl::inlined_vector)
# The manager passes each block through several of these files, and must be able to inline them.
set_target_properties(kvproof_impl PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
