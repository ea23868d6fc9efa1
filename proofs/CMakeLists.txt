kvproof_layer(solver SOURCES solver.cc term.cc USES absl::cleanup absl::strings Threads::Threads ${Z3_LIBRARY})
target_include_directories(kvproof_solver SYSTEM PRIVATE ${Z3_INCLUDE_DIR})

kvproof_layer(proofs
  SOURCES byte_obligations.cc code.cc dense_obligations.cc entry_obligations.cc geometry.cc lemmas.cc
          obligations.cc proof.cc protocol_obligations.cc protocol_row.cc prover.cc rank_obligations.cc
          retention_obligations.cc table_obligations.cc top_k_obligations.cc
  USES kvproof::solver kvproof::vocabulary absl::cleanup absl::flat_hash_map absl::flat_hash_set
       Threads::Threads)
add_subdirectory(triton)
