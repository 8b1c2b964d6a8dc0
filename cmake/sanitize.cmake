# Instruments the build for `./dev sanitize` and `./dev fuzz`.

function(sampan_instrument folders)
  foreach(folder IN LISTS folders)
    file(GLOB_RECURSE files ${folder}/*.cpp)
    set_property(SOURCE ${files} APPEND PROPERTY COMPILE_OPTIONS ${ARGN})
  endforeach()
endfunction()

if(SAMPAN_SANITIZE STREQUAL "address")
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "SAMPAN_SANITIZE=address needs Clang, for libFuzzer's coverage")
  endif()
  # UBSan's checks of each access double the time to compile, and ASan sees most of what they do.
  # They stay on where addresses come from a file.
  set(each_access null,object-size,alignment,pointer-overflow)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function,${each_access})
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -fno-omit-frame-pointer -Wno-pass-failed")
  add_compile_options(${sanitizers})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers})
  sampan_instrument("src/io;src/export" -fsanitize=${each_access})
  sampan_instrument("src/io;src/export;src/ops" -fsanitize=fuzzer-no-link)
elseif(SAMPAN_SANITIZE STREQUAL "thread")
  # Only the code that threads share. The rest compiles as usual, so ccache has it.
  set(sanitizers -fsanitize=thread)
  add_link_options(${sanitizers})
  sampan_instrument("src/core;src/runtime;src/autograd;src/graph" ${sanitizers} -O1 -g1)
elseif(SAMPAN_SANITIZE)
  message(FATAL_ERROR "SAMPAN_SANITIZE must be address or thread, but it is ${SAMPAN_SANITIZE}")
endif()
