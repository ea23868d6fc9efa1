kvproof_layer(kernel
  SOURCES address_contracts.cc attention_contract.cc case.cc case_builder.cc case_text.cc
          check_kernel.cc contracts.cc domain.cc elements.cc entry_contracts.cc judge.cc
          kv_contracts.cc scene.cc scene_file.cc scene_shrinker.cc scene_source.cc situations.cc
          stage.cc
  USES kvproof::histories kvproof::picture)
