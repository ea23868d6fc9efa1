# What shortens a build, beside unity sources. The presets turn it on.

option(KVPROOF_PRECOMPILED_HEADERS "Parse the standard library, Abseil and JSON only once" OFF)
set(KVPROOF_COLD_FLAGS "" CACHE STRING "More flags, as a list, for code that no inner loop runs")
set(KVPROOF_HOT_FLAGS "" CACHE STRING "More flags, as a list, for the rest outside the engine")

set(kvproof_hot_flags ${KVPROOF_HOT_FLAGS})
set(kvproof_cold_flags ${KVPROOF_COLD_FLAGS})
set(kvproof_cold_targets cli dumps faults files guessing picture proofs reports search solver spec tests
                         triton_proofs triton_tests)
list(TRANSFORM kvproof_cold_targets PREPEND kvproof_)

# A precompiled header is only valid with the flags that it was built with, so there are two.
if(KVPROOF_PRECOMPILED_HEADERS)
  file(CONFIGURE OUTPUT precompiled.cc CONTENT "")
  foreach(heat hot cold)
    add_library(kvproof_${heat}_headers OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/precompiled.cc)
    set_target_properties(kvproof_${heat}_headers PROPERTIES UNITY_BUILD OFF)
    target_link_libraries(kvproof_${heat}_headers PRIVATE absl::status nlohmann_json::nlohmann_json)
    target_precompile_headers(kvproof_${heat}_headers PRIVATE ${CMAKE_CURRENT_LIST_DIR}/precompiled.h)
    target_compile_options(kvproof_${heat}_headers PRIVATE ${kvproof_${heat}_flags})
  endforeach()
endif()

function(kvproof_build_quickly target)
  set(heat hot)
  if(target IN_LIST kvproof_cold_targets)
    set(heat cold)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${kvproof_${heat}_flags}>")
  if(KVPROOF_PRECOMPILED_HEADERS)
    target_precompile_headers(${target} REUSE_FROM kvproof_${heat}_headers)
    # As the headers have it, in place of a program's -fPIE.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fPIC>)
  endif()
endfunction()
