# A user's project, written against release 0.1.0. tests/installed-package builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(release_user LANGUAGES CXX)

find_package(kvproof 0.1 REQUIRED COMPONENTS engine check)
add_executable(release_user main.cc)
# It calls the engine too, which kvproof::check has always brought along.
target_link_libraries(release_user PRIVATE kvproof::check)
