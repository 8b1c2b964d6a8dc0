# Runs tools/opgen over the schema whenever either changes.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

set(SAMPAN_GENERATED ${PROJECT_BINARY_DIR}/generated)
file(GLOB schemas CONFIGURE_DEPENDS ops/*.yaml)
file(GLOB generator CONFIGURE_DEPENDS tools/opgen/*.py)

set(products ${SAMPAN_GENERATED}/sampan/ops.h ${SAMPAN_GENERATED}/bindings/table.cpp)
set(SAMPAN_GENERATED_SOURCES ${SAMPAN_GENERATED}/registry.cpp)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM family)
  list(APPEND SAMPAN_GENERATED_SOURCES ${SAMPAN_GENERATED}/schema/${family}.cpp)
  list(APPEND products ${SAMPAN_GENERATED}/schema/${family}.h
       ${SAMPAN_GENERATED}/sampan/ops/${family}.h)
endforeach()

add_custom_command(
  OUTPUT ${SAMPAN_GENERATED}/stamp
  BYPRODUCTS ${products} ${SAMPAN_GENERATED_SOURCES}
  COMMAND Python::Interpreter -B -m opgen ${PROJECT_SOURCE_DIR} ${SAMPAN_GENERATED}
  COMMAND ${CMAKE_COMMAND} -E touch ${SAMPAN_GENERATED}/stamp
  DEPENDS ${schemas} ${generator} python/bindings/core.pyi
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools
  COMMENT "Generating operations from the schema")
add_custom_target(sampan_generate DEPENDS ${SAMPAN_GENERATED}/stamp)

# The text of the GPU kernels, which are compiled at run time, becomes part of the library.
file(GLOB kernel_texts CONFIGURE_DEPENDS src/backends/gpu/kernels/*.cl src/backends/formulas/*.cl)
add_custom_command(
  OUTPUT ${SAMPAN_GENERATED}/gpu/texts.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_texts}" -DOUTPUT=${SAMPAN_GENERATED}/gpu/texts.cpp -P
          ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernel_texts} cmake/embed.cmake
  COMMENT "Embedding the GPU kernels"
  VERBATIM)
list(APPEND SAMPAN_GENERATED_SOURCES ${SAMPAN_GENERATED}/gpu/texts.cpp)
