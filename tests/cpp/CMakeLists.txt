if(GOOGLETEST_SOURCE_DIR)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  add_subdirectory(${GOOGLETEST_SOURCE_DIR} googletest EXCLUDE_FROM_ALL SYSTEM)
else()
  find_package(GTest REQUIRED)
endif()

file(GLOB tests CONFIGURE_DEPENDS *.cpp)
add_executable(sampan_tests ${tests})
target_include_directories(sampan_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sampan_tests PRIVATE sampan sampan_dependencies GTest::gtest_main)
add_test(NAME sampan_tests COMMAND sampan_tests)

# The examples are built as a user builds them by tests/python/test_cpp_example.py, and the benchmark
# builds its own probe. This target only gives clang-tidy their compile commands.
file(GLOB examples ${PROJECT_SOURCE_DIR}/examples/cpp/*.cpp
     ${PROJECT_SOURCE_DIR}/examples/operation/*.cpp ${PROJECT_SOURCE_DIR}/bench/*.cpp)
add_library(sampan_examples OBJECT EXCLUDE_FROM_ALL ${examples})
target_link_libraries(sampan_examples PRIVATE sampan)
