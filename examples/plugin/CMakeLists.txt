# Builds outside Sampan's tree, against its one C header:
#   cmake -S . -B build -DSAMPAN_INCLUDE=<the folder that holds sampan/plugin.h>
cmake_minimum_required(VERSION 3.25)
project(simxpu LANGUAGES C)

find_package(Threads REQUIRED)
add_library(simxpu MODULE collectives.c device.c kernels.c)
set_target_properties(simxpu PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_compile_options(simxpu PRIVATE -Wall -Wextra)
target_include_directories(simxpu PRIVATE ${SAMPAN_INCLUDE})
target_link_libraries(simxpu PRIVATE Threads::Threads)
