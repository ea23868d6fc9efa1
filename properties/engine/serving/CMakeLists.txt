kvproof_layer(serving
  SOURCES aims.cc batch.cc chronicle.cc domain.cc generator.cc history_file.cc judge.cc memory.cc pools.cc
          pressure.cc promises.cc request.cc server.cc shrinker.cc states.cc story.cc
  USES kvproof::device kvproof::histories kvproof::picture)
