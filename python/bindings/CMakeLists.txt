find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS *.cpp)
set(table ${SAMPAN_GENERATED}/bindings/table.cpp)
set_source_files_properties(${table} PROPERTIES GENERATED ON)
# Only a wheel for Python 3.12 or later asks for the component that makes STABLE_ABI take effect.
nanobind_add_module(_C STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${bindings} ${table})
add_dependencies(_C sampan_generate)
target_include_directories(_C PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_C PRIVATE sampan sampan_dependencies)

if(SKBUILD)
  set_target_properties(_C PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  sampan_ship_licence(nanobind ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  sampan_ship_licence(robin-map ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h)
  install(TARGETS _C LIBRARY DESTINATION .)
  install(DIRECTORY ${SAMPAN_GENERATED}/stubs/ DESTINATION _C)
elseif(SAMPAN_SANITIZE)
  set_target_properties(_C PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/package/sampan)
else()
  # A development build makes the package in the source tree importable as it stands.
  set(package ${PROJECT_SOURCE_DIR}/python/sampan)
  set_target_properties(_C PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  add_custom_target(sampan_stubs ${CMAKE_COMMAND} -E copy_directory ${SAMPAN_GENERATED}/stubs
                                 ${package}/_C)
  add_dependencies(sampan_stubs sampan_generate)
  add_dependencies(_C sampan_stubs)
endif()
