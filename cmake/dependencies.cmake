# Every C++ dependency is used as headers alone, so the library needs none of them at run time.
# Each comes from the system if it is there, and otherwise from a pinned release.
include(FetchContent)
find_package(Threads REQUIRED)
add_library(sampan_dependencies INTERFACE)
target_link_libraries(sampan_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# Their code is compiled in, so their licences go into the wheel.
function(sampan_ship_licence name)
  file(GLOB candidates ${ARGN})
  if(SKBUILD AND candidates)
    install(FILES ${candidates} DESTINATION licenses/${name})
  elseif(SKBUILD)
    message(WARNING "No licence was found for ${name}; add it before you pass this wheel on")
  endif()
endfunction()

function(sampan_headers name header package repository tag folder)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name})
  set(found ${${name}_INCLUDE_DIR})
  if(NOT found)
    FetchContent_Declare(
      ${name}
      GIT_REPOSITORY https://github.com/${repository}
      GIT_TAG ${tag}
      GIT_SHALLOW ON
      SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(found ${${name}_SOURCE_DIR}/${folder})
    sampan_ship_licence(${name} ${${name}_SOURCE_DIR}/LICENSE* ${${name}_SOURCE_DIR}/COPYING)
  else()
    sampan_ship_licence(${name} /usr/share/doc/${package}/copyright)
  endif()
  target_include_directories(sampan_dependencies SYSTEM INTERFACE ${found})
endfunction()

sampan_headers(highway hwy/highway.h libhwy-dev google/highway 1.0.3 .)
sampan_headers(fmt fmt/core.h libfmt-dev fmtlib/fmt 9.1.0 include)
sampan_headers(opencl CL/cl.h opencl-c-headers KhronosGroup/OpenCL-Headers v2023.02.06 .)
sampan_headers(json nlohmann/json.hpp nlohmann-json3-dev nlohmann/json v3.11.2 single_include)
sampan_headers(kissfft kissfft.hh libkissfft-dev mborgerding/kissfft 131.1.0 .)
sampan_headers(random123 Random123/philox.h librandom123-dev DEShawResearch/random123
               v1.14.0 include)
