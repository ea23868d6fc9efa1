kvproof_layer(executor
  SOURCES access.cc access_steps.cc control_steps.cc dot_steps.cc findings.cc float_steps.cc floats.cc
          integer_steps.cc library.cc memory.cc plan.cc races.cc reduction_steps.cc run.cc
          shape_steps.cc
  USES kvproof::ttir absl::flat_hash_set absl::str_format)
