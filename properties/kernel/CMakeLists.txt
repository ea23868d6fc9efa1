kvproof_layer(kernel
  SOURCES address_contracts.cc attention_blame.cc attention_contract.cc blind_contracts.cc case.cc
          case_builder.cc case_text.cc check_kernel.cc contracts.cc declared_arrays.cc domain.cc
          elements.cc entry_contracts.cc forked_call.cc further_calls.cc guard_watch.cc judge.cc
          kv_contracts.cc metadata_contracts.cc scene.cc scene_file.cc scene_shrinker.cc
          scene_source.cc situations.cc stage.cc
  USES kvproof::histories kvproof::picture)
