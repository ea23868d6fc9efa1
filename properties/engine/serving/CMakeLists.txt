kvproof_layer(serving
  SOURCES aims.cc batch.cc domain.cc generator.cc history_file.cc judge.cc memory.cc promises.cc request.cc
          server.cc shrinker.cc states.cc story.cc
  USES kvproof::histories kvproof::picture)
