kvproof_layer(properties
  SOURCES cache_memory.cc campaign.cc checker.cc chooser.cc device_checks.cc engine.cc
          faults/faults.cc generator.cc geometry.cc group_runners.cc implementation.cc invariants.cc
          per_kernel/addresses.cc per_kernel/bytes.cc per_kernel/entries.cc per_kernel/scene.cc
          ownership_checks.cc presets.cc provenance.cc refinement_checks.cc request_checks.cc
          request_rewrites.cc shrinker.cc simplifications.cc situations.cc words.cc workload.cc
  USES kvproof::impl kvproof::model rapidcheck Threads::Threads)
kvproof_kernel_source(kvproof_properties check_kernels.cc)
