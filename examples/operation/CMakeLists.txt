cmake_minimum_required(VERSION 3.25)
project(sampan_operation LANGUAGES CXX)

find_package(sampan 0.1 REQUIRED)

add_library(discounted_sum MODULE discounted_sum.cpp)
target_link_libraries(discounted_sum PRIVATE sampan::sampan)
