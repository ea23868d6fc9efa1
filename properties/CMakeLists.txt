kvproof_layer(properties
  SOURCES cache_memory.cc campaign.cc checker.cc chooser.cc claims.cc device_checks.cc engine.cc
          entry_runner.cc expected_writes.cc feature_situations.cc generator.cc
          geometry.cc implementation.cc invariants.cc meetings.cc ownership_checks.cc
          per_kernel/addresses.cc per_kernel/bytes.cc per_kernel/cases.cc per_kernel/entries.cc
          per_kernel/scene.cc
          presets.cc provenance.cc rank.cc refinement_checks.cc request_checks.cc
          request_rewrites.cc shrinker.cc simplifications.cc situations.cc stamp_runners.cc words.cc
          workload.cc
  USES kvproof::impl kvproof::model rapidcheck Threads::Threads)
kvproof_kernel_source(kvproof_properties check_kernels.cc)
add_subdirectory(faults)
