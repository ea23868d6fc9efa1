kvproof_layer(manager
  SOURCES aims.cc check_manager.cc declaration.cc domain.cc generator.cc history_file.cc large_histories.cc
          memory.cc mutants.cc promises.cc router.cc scheduler.cc server.cc
          shrinker.cc story.cc worker.cc worker_reports.cc
  USES kvproof::histories kvproof::picture absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::hash)
