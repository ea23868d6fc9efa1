kvproof_layer(triton_proofs
  SOURCES access.cc arithmetic.cc cells.cc claim.cc contents.cc decide.cc lane.cc lane_order.cc loop.cc
          narrowing.cc premises.cc questions.cc reductions.cc refuting.cc relations.cc replay.cc scope.cc shapes.cc
          sources.cc stored_values.cc summary.cc symbolic.cc views.cc
  USES kvproof::executor kvproof::solver absl::int128)
add_subdirectory(guessing)
