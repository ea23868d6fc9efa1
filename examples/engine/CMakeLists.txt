cmake_minimum_required(VERSION 3.25)
project(engine LANGUAGES CXX)

find_package(kvproof REQUIRED COMPONENTS engine)
add_executable(engine engine.cc)
target_link_libraries(engine PRIVATE kvproof::engine)
