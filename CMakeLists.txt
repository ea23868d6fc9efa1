cmake_minimum_required(VERSION 3.25)
project(kvproof VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

option(KVPROOF_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(KVPROOF_WERROR "Treat warnings as errors" OFF)

set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers
             $<$<BOOL:${KVPROOF_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")

find_package(absl REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_package(Threads REQUIRED)
include(cmake/Backends.cmake)

# One layer. scripts/check-layers says which may include which.
function(kvproof_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(kvproof_${name} STATIC ${arg_SOURCES})
  add_library(kvproof::${name} ALIAS kvproof_${name})
  target_include_directories(kvproof_${name} PUBLIC ${PROJECT_SOURCE_DIR}
                                                    ${PROJECT_SOURCE_DIR}/include)
  target_compile_features(kvproof_${name} PUBLIC cxx_std_20)
  target_link_libraries(kvproof_${name} PUBLIC ${arg_USES})
endfunction()

add_subdirectory(vocabulary)
add_subdirectory(model)
add_subdirectory(kernels)
add_subdirectory(impl)
add_subdirectory(properties)
add_subdirectory(proofs)
add_subdirectory(cli)
if(KVPROOF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
