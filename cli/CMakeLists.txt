kvproof_layer(cli
  SOURCES check_flags.cc checking.cc crash_log.cc logged_value.cc engine_layout.cc engine_proofs.cc engines.cc exploring.cc fault_trials.cc faults.cc
          geometry_flags.cc inspecting.cc layout.cc listing.cc merging.cc
          model_attention.cc model_dtypes.cc model_families.cc model_file.cc model_states.cc vllm_flags.cc
          model_layers.cc npz_file.cc proving.cc report.cc report_files.cc run.cc trace_file.cc
          hit_curve.cc trace_records.cc trace_text.cc tracing.cc
  USES kvproof::reports kvproof::explorer kvproof::dumps kvproof::serving kvproof::kernel kvproof::wiring kvproof::proofs kvproof::spec
       absl::str_format absl::time CLI11::CLI11
       nlohmann_json::nlohmann_json ${ZIP_LIBRARY})
target_include_directories(kvproof_cli SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})
set_source_files_properties(run.cc PROPERTIES COMPILE_DEFINITIONS
                                              KVPROOF_VERSION="${PROJECT_VERSION}")

add_executable(kvproof main.cc)
target_link_libraries(kvproof PRIVATE kvproof::cli)
set_target_properties(kvproof PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS kvproof)
