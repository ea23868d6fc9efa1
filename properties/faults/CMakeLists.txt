kvproof_layer(faults
  SOURCES examples/example_faults.cc examples/radix_manager.cc examples/slot_manager.cc faults.cc
          launches.cc lies.cc rules.cc witnesses.cc
  USES kvproof::cache kvproof::manager)
# As for a kernel source.
set_source_files_properties(launches.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
