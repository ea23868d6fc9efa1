execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# A wheel has its own C++ runtime, so it must share no state with the nanobind of other packages.
if(SKBUILD)
  set(domain NB_DOMAIN kvproof)
endif()
# nanobind has the stable ABI from Python 3.12 on, and ignores the wish before that.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${domain}
  bind_cache.cc bind_device.cc bind_engine.cc bind_formula.cc bind_kernel.cc bind_manager.cc bind_search.cc bind_triton.cc
  bind_triton_proof.cc bind_triton_runner.cc bind_wiring.cc hosting.cc module.cc)
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -w)
  endif()
endforeach()
target_link_libraries(_core PRIVATE kvproof::cli kvproof::executor kvproof::kernel kvproof::guessing kvproof::wiring)
# The process may hold another CUDA runtime, which must not be mixed with ours.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS _core DESTINATION kvproof COMPONENT python)
  install(FILES pytest_kvproof.py DESTINATION . COMPONENT python)
else()
  # With this folder on the PYTHONPATH, the package runs from its sources.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/kvproof)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kvproof kvproof/*.py)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    file(MAKE_DIRECTORY ${package}/${folder})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kvproof/${folder})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kvproof/${source} ${package}/${source} SYMBOLIC)
  endforeach()
  # pytest finds its plug-in by this entry point. Under the package's own name, pip would take the
  # folder for an installation.
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/pytest_kvproof.py
       ${CMAKE_CURRENT_BINARY_DIR}/pytest_kvproof.py SYMBOLIC)
  set(metadata ${CMAKE_CURRENT_BINARY_DIR}/kvproof_sources-0.dist-info)
  file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: kvproof-sources\nVersion: 0\n")
  file(WRITE ${metadata}/entry_points.txt "[pytest11]\nkvproof = pytest_kvproof\n")
endif()
