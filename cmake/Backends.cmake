# Finds the GPU compilers, and builds one kernel source for every backend.

set(KVPROOF_CUDA AUTO CACHE STRING "Build the cuda backend: AUTO, ON or OFF")
set(KVPROOF_HIP AUTO CACHE STRING "Build the hip backend: AUTO, ON or OFF")
set(KVPROOF_HIP_ARCHITECTURES gfx942 CACHE STRING "The AMD cards to compile for")
set(KVPROOF_HIP_FLAGS "" CACHE STRING "More flags for the HIP compiler, as a list")

if(KVPROOF_CUDA)
  # The usual place of a toolkit is not on the PATH.
  find_program(KVPROOF_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(KVPROOF_NVCC)
    execute_process(COMMAND ${KVPROOF_NVCC} --version OUTPUT_VARIABLE nvcc_version)
    string(REGEX REPLACE ".*release ([0-9.]+).*" "\\1" nvcc_version "${nvcc_version}")
  endif()
  if(nvcc_version VERSION_GREATER_EQUAL 12)
    set(CMAKE_CUDA_COMPILER ${KVPROOF_NVCC} CACHE FILEPATH "")
    # Newer cards compile the PTX when the program starts.
    set(CMAKE_CUDA_ARCHITECTURES "90-real;75-virtual" CACHE STRING "")
    # Statically, so that the program starts on a machine with no driver.
    set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
    enable_language(CUDA)
    set(CMAKE_CUDA_STANDARD 20)
    set(CMAKE_CUDA_STANDARD_REQUIRED ON)
    # Debian 12's CMake, 3.25.1, does not know these.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    list(APPEND kvproof_backends CUDA)
  elseif(NOT KVPROOF_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "KVPROOF_CUDA is on, but there is no nvcc 12 or later")
  endif()
endif()

# CMake's own HIP language wants a whole ROCm tree, which distributions' packages are not.
if(KVPROOF_HIP)
  find_program(KVPROOF_HIP_COMPILER amdclang++ HINTS ENV ROCM_PATH PATHS /opt/rocm
               PATH_SUFFIXES bin llvm/bin)
  find_library(KVPROOF_HIP_RUNTIME amdhip64 HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES lib)
  if(KVPROOF_HIP_COMPILER AND KVPROOF_HIP_RUNTIME)
    list(APPEND kvproof_backends HIP)
  elseif(NOT KVPROOF_HIP STREQUAL "AUTO")
    message(FATAL_ERROR "KVPROOF_HIP is on, but there is no amdclang++ or no libamdhip64")
  endif()
endif()
message(STATUS "GPU backends: ${kvproof_backends}")

function(kvproof_gpu_source target source)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET source STEM stem)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${stem})
  if(CUDA IN_LIST kvproof_backends)
    file(CONFIGURE OUTPUT ${output}.cu CONTENT "#include \"${source}\"\n")
    set_source_files_properties(${output}.cu PROPERTIES COMPILE_OPTIONS --expt-relaxed-constexpr
                                                        SKIP_UNITY_BUILD_INCLUSION ON)
    target_sources(${target} PRIVATE ${output}.cu)
    target_compile_definitions(${target} PUBLIC KVPROOF_WITH_CUDA)
    # A project that only compiles C++ does not link the runtime by itself.
    target_link_libraries(${target} INTERFACE $<INSTALL_INTERFACE:CUDA::cudart_static>)
  endif()
  if(HIP IN_LIST kvproof_backends)
    list(TRANSFORM KVPROOF_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
    add_custom_command(
      OUTPUT ${output}.hip.o
      COMMAND ${KVPROOF_HIP_COMPILER} -std=c++20 -O3 -fPIC -x hip ${architectures}
              ${KVPROOF_HIP_FLAGS} -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include -MD -MF
              ${output}.hip.d -c ${source} -o ${output}.hip.o
      DEPENDS ${source}
      DEPFILE ${output}.hip.d
      COMMENT "Building HIP object ${stem}.hip.o"
      VERBATIM)
    target_sources(${target} PRIVATE ${output}.hip.o)
    target_link_libraries(${target} PUBLIC ${KVPROOF_HIP_RUNTIME})
    target_compile_definitions(${target} PUBLIC KVPROOF_WITH_HIP)
  endif()
endfunction()

function(kvproof_kernel_source target source)
  target_sources(${target} PRIVATE ${source})
  # It defines launch_on for the cpu, which the files beside it would take for a GPU's.
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  kvproof_gpu_source(${target} ${source})
endfunction()
