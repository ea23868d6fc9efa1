cmake_minimum_required(VERSION 3.25)
project(kernel_tests LANGUAGES CXX)

find_package(kvproof REQUIRED COMPONENTS check)
find_package(GTest REQUIRED)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "")
  enable_language(CUDA)
  set(gpu_tests gpu_test.cu)
endif()

add_executable(kernel_tests host_test.cc ${gpu_tests})
target_link_libraries(kernel_tests PRIVATE kvproof::check GTest::gtest_main)
