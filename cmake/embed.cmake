# A script: writes OUTPUT, which defines gpu::kernel_text() over FILES.
set(code "#include \"backends/gpu/texts.h\"\nstd::string_view sampan::gpu::kernel_text(std::string_view name) {\n")
foreach(path IN LISTS FILES)
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND code "if (name == \"${name}\") return R\"text(#line 1 \"${name}.cl\"\n${text})text\";\n")
endforeach()
file(WRITE ${OUTPUT} "${code}return {};\n}\n")
