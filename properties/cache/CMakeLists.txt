kvproof_layer(cache
  SOURCES cache_memory.cc checker.cc claims.cc counterexample.cc domain.cc device_checks.cc differences.cc engine.cc
          entry_runner.cc expected_results.cc expected_writes.cc feature_situations.cc
          history_checks.cc implementation.cc invariants.cc lookout.cc
          meetings.cc ownership_checks.cc per_kernel/addresses.cc per_kernel/bytes.cc
          per_kernel/cases.cc per_kernel/entries.cc per_kernel/scene.cc provenance.cc rank.cc
          recorder.cc refinement_checks.cc request_checks.cc situations.cc stamp_runners.cc
          station.cc tapes/deck.cc tapes/tape_device.cc tapes/taped_checks.cc views.cc workload.cc
  USES kvproof::histories kvproof::picture kvproof::impl)
kvproof_kernel_source(kvproof_cache check_kernels.cc)
kvproof_gpu_source(kvproof_cache tapes/player.cc)
