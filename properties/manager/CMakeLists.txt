kvproof_layer(manager
  SOURCES check_manager.cc declaration.cc generator.cc history_file.cc large_histories.cc
          manager_target.cc memory.cc mutants.cc promises.cc router.cc scheduler.cc search.cc server.cc
          shrinker.cc story.cc worker.cc worker_reports.cc
  USES kvproof::histories kvproof::picture absl::flat_hash_map absl::flat_hash_set absl::hash)
