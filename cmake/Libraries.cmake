# Finds every library before anything is built, so that one line names all that are missing.

set(kvproof_missing "")

macro(kvproof_need debian_package)
  find_package(${ARGN} QUIET)
  if(NOT ${ARGV1}_FOUND)
    list(APPEND kvproof_missing ${debian_package})
  endif()
endmacro()

# For one that has no CMake package. Set NAME_INCLUDE_DIR and NAME_LIBRARY to choose another copy.
macro(kvproof_need_files debian_package name header library)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${library})
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    list(APPEND kvproof_missing ${debian_package})
  endif()
endmacro()

kvproof_need(libabsl-dev absl)
if(NOT KVPROOF_ENGINE_ONLY)
  kvproof_need(libcli11-dev CLI11 2.1)
  kvproof_need(libpugixml-dev pugixml)
  kvproof_need(librapidcheck-dev rapidcheck)
  kvproof_need_files(libz3-dev Z3 z3++.h z3)
  # libzip's own CMake package needs its command-line tools, which Debian packs apart.
  kvproof_need_files(libzip-dev ZIP zip.h zip)
  kvproof_need(nlohmann-json3-dev nlohmann_json 3.11)
  if(KVPROOF_TESTS)
    kvproof_need("libgmock-dev libgtest-dev" GTest)
    if(KVPROOF_BENCHMARKS)
      kvproof_need(libbenchmark-dev benchmark)
    endif()
  endif()
  if(KVPROOF_PYTHON)
    kvproof_need(python3-dev Python 3.10 COMPONENTS Interpreter Development.Module
                 ${SKBUILD_SABI_COMPONENT})
  endif()
endif()

if(kvproof_missing)
  list(JOIN kvproof_missing " " kvproof_missing)
  # The leading space keeps CMake from folding the line.
  message(FATAL_ERROR " kvproof lacks some libraries (its wheel needs none). "
                      "Run: sudo apt-get install ${kvproof_missing}")
endif()
