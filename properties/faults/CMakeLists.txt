target_sources(kvproof_properties PRIVATE
  examples/example_faults.cc examples/radix_manager.cc examples/slot_manager.cc faults.cc
  launches.cc lies.cc rules.cc witnesses.cc)
