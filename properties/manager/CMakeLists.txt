kvproof_layer(manager
  SOURCES aims.cc check_manager.cc declaration.cc domain.cc generator.cc history_file.cc
          large_histories.cc liveness.cc lookalikes.cc memory.cc mutants.cc pressure.cc promises.cc
          recorder.cc router.cc scheduler.cc serve.cc server.cc shrinker.cc steps.cc story.cc
          transfers.cc worker.cc worker_reports.cc worker_states.cc
  USES kvproof::histories kvproof::picture absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::hash)
