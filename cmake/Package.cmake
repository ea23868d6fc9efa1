# What `cmake --install` and `find_package(kvproof)` give. docs/library.md is the manual.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kvproof)

# The target kvproof::NAME, which links these layers. Every component has the vocabulary, so that
# is exported once, apart from them.
function(kvproof_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LAYERS)
  list(TRANSFORM arg_LAYERS PREPEND kvproof_)
  add_library(kvproof_${name} INTERFACE)
  add_library(kvproof::${name} ALIAS kvproof_${name})
  set_target_properties(kvproof_${name} PROPERTIES EXPORT_NAME ${name})
  target_link_libraries(kvproof_${name} INTERFACE ${arg_LAYERS})
  target_include_directories(kvproof_${name} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  if(kvproof_vocabulary IN_LIST arg_LAYERS)
    list(REMOVE_ITEM arg_LAYERS kvproof_vocabulary)
    install(TARGETS kvproof_vocabulary EXPORT vocabulary COMPONENT library
            INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT vocabulary NAMESPACE kvproof:: DESTINATION ${package_folder} COMPONENT library)
  endif()
  # As in kvproofConfig.cmake.in, for a project that adds this one as a subdirectory.
  if(name STREQUAL check)
    target_link_libraries(kvproof_check INTERFACE $<BUILD_INTERFACE:kvproof::engine>)
  endif()
  install(TARGETS kvproof_${name} ${arg_LAYERS} EXPORT ${name} COMPONENT library
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${name} NAMESPACE kvproof:: DESTINATION ${package_folder} COMPONENT library)
endfunction()

# An engine has a kernels/ of its own, so ours are included as kvproof/unstable/kernels/.
file(GLOB kernel_headers RELATIVE ${PROJECT_SOURCE_DIR} kernels/*.h)
foreach(header IN LISTS kernel_headers ITEMS impl/device_tables.h impl/executor.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX REPLACE "#include \"(kernels|impl)/" "#include \"kvproof/unstable/\\1/" text "${text}")
  file(CONFIGURE OUTPUT include/kvproof/unstable/${header} CONTENT "@text@" @ONLY)
endforeach()
install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE COMPONENT library)

configure_file(cmake/kvproofConfig.cmake.in kvproofConfig.cmake @ONLY)
write_basic_package_version_file(kvproofConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/kvproofConfig.cmake
              ${PROJECT_BINARY_DIR}/kvproofConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT library)
