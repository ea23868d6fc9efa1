target_sources(kvproof_properties PRIVATE faults.cc)
