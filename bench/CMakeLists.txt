add_executable(kvproof_bench allocations.cc kernel_cases.cc kernels.cc main.cc manager.cc)
kvproof_kernel_source(kvproof_bench plain_copy.cc)
target_link_libraries(kvproof_bench PRIVATE kvproof::cli benchmark::benchmark)
set_target_properties(kvproof_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# A count, not a time, so it can be a test.
add_test(NAME Manager.decode_step_allocates_nothing
         COMMAND kvproof_bench --benchmark_filter=decode_step --benchmark_format=csv)
set_tests_properties(Manager.decode_step_allocates_nothing PROPERTIES
                     PASS_REGULAR_EXPRESSION decode_step FAIL_REGULAR_EXPRESSION ",true,")
# So that its .clang-tidy applies.
set_target_properties(kvproof_bench PROPERTIES UNITY_BUILD OFF)
