target_sources(kvproof_properties PRIVATE
  examples/example_faults.cc examples/radix_manager.cc examples/slot_manager.cc faults.cc
  launches.cc lies.cc rules.cc witnesses.cc)
# As for a kernel source.
set_source_files_properties(launches.cc TARGET_DIRECTORY kvproof_properties
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
