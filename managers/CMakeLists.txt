kvproof_layer(managers
  SOURCES check_manager.cc declaration.cc generator.cc history_file.cc large_histories.cc memory.cc
          promises.cc router.cc search.cc server.cc scheduler.cc shrinker.cc story.cc worker.cc
          worker_reports.cc
  USES kvproof::contracts kvproof::files absl::flat_hash_map absl::flat_hash_set absl::hash)
