kvproof_layer(contracts
  SOURCES address_contracts.cc attention_contract.cc case.cc case_builder.cc case_text.cc check.cc
          check_kernel.cc contracts.cc dump.cc dump_checks.cc elements.cc entry_contracts.cc
          judge.cc kv_contracts.cc pipeline.cc rules.cc scene.cc scene_shrinker.cc scene_source.cc
          served_steps.cc stage.cc
  USES kvproof::properties absl::str_format)
