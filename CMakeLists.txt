cmake_minimum_required(VERSION 3.25)
# The only place that states the version: the headers and the wheel take it from here.
project(sampan VERSION 0.1.0 LANGUAGES CXX)

option(SAMPAN_PYTHON "Build the Python extension" OFF)
option(SAMPAN_TESTS "Build the C++ tests" OFF)
set(SAMPAN_SANITIZE "" CACHE STRING "Instrument with a sanitizer: address (with UBSan) or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Kernels ask for fused multiply-adds themselves; contraction would vary with the compiler.
add_compile_options(-Wall -Wextra -fno-math-errno -ffp-contract=off -fno-semantic-interposition
                    -fvisibility-inlines-hidden)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_compile_options(-march=x86-64-v2)
endif()

include(cmake/sanitize.cmake)
include(cmake/dependencies.cmake)
include(cmake/generate.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Turns off Highway's choice at run time, under which NEON would need the crypto extension.
  file(GLOB_RECURSE kernels src/backends/cpu/*.cpp)
  set_source_files_properties(${kernels} PROPERTIES COMPILE_DEFINITIONS TOOLCHAIN_MISS_SYS_AUXV_H)
endif()
add_library(sampan SHARED ${sources} ${SAMPAN_GENERATED_SOURCES})
add_dependencies(sampan sampan_generate)
target_compile_features(sampan PUBLIC cxx_std_20)
target_include_directories(
  sampan
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${SAMPAN_GENERATED}>
         $<INSTALL_INTERFACE:include>
  PRIVATE src)
target_link_libraries(sampan PRIVATE sampan_dependencies)
target_link_options(sampan PRIVATE LINKER:-Bsymbolic-functions)
# A sanitizer's run-time library comes with the program.
if(NOT SAMPAN_SANITIZE)
  target_link_options(sampan PRIVATE LINKER:--no-undefined)
endif()

configure_file(cmake/version.h.in ${SAMPAN_GENERATED}/sampan/version.h)
include(cmake/install.cmake)

if(SAMPAN_PYTHON)
  add_subdirectory(python/bindings)
endif()
if(SAMPAN_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
