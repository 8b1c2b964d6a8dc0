cmake_minimum_required(VERSION 3.25)
project(sampan_example LANGUAGES CXX)

find_package(sampan 0.1 REQUIRED)

foreach(example train run)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE sampan::sampan)
endforeach()
