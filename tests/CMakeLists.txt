include(GoogleTest)

add_executable(kvproof_tests
  attention_test.cc campaign_test.cc check_kernel_test.cc check_manager_test.cc cli_test.cc
  explore_test.cc faults_test.cc feature_rules_test.cc files_test.cc generators.cc
  invariants_test.cc kernel_properties_test.cc kernels_test.cc layout_test.cc nightly_test.cc
  numerics_test.cc obligations_test.cc properties_test.cc prove_test.cc regressions_test.cc
  rules_test.cc search_codecs_test.cc search_test.cc served_steps_test.cc spec_test.cc
  stored_faults_test.cc streams_test.cc support.cc sweeps_test.cc symbolic_test.cc
  tapes_test.cc troubles_test.cc
  vocabulary_test.cc worker_test.cc)
target_link_libraries(kvproof_tests PRIVATE kvproof::cli kvproof::kernel GTest::gmock GTest::gtest_main)
set_target_properties(kvproof_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
kvproof_build_quickly(kvproof_tests)

# Long hunts, whose counterexamples the other tests replay. `scripts/test` leaves out their label.
set(hunts "*Faults.find_each_fault_and_shrink_it*:Prove.finds_the_smallest_geometry*")
set(discovery WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
gtest_discover_tests(kvproof_tests ${discovery} TEST_FILTER -${hunts})
gtest_discover_tests(kvproof_tests ${discovery} TEST_FILTER ${hunts} PROPERTIES LABELS nightly)

add_subdirectory(triton)

# Whoever links sanitized libraries needs their flags.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  add_test(NAME Package.examples_build_against_it_and_pass
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed-package ${PROJECT_BINARY_DIR})
endif()
