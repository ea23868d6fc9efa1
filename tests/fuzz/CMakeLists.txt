add_executable(kvproof_fuzz readers.cc)
target_link_libraries(kvproof_fuzz PRIVATE kvproof::cli)
target_link_options(kvproof_fuzz PRIVATE -fsanitize=fuzzer)
# Outside the `fuzz` preset it cannot be linked, and is there for clang-tidy.
set_target_properties(kvproof_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                              EXCLUDE_FROM_ALL ON)
