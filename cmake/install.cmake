# The library, its headers and its CMake package. The wheel has the same layout inside sampan/.
include(CMakePackageConfigHelpers)

install(
  TARGETS sampan
  EXPORT sampan
  LIBRARY DESTINATION lib COMPONENT library)
install(
  DIRECTORY include/sampan ${SAMPAN_GENERATED}/sampan
  DESTINATION include
  COMPONENT library)
install(
  EXPORT sampan
  FILE sampan-config.cmake
  NAMESPACE sampan::
  DESTINATION lib/cmake/sampan
  COMPONENT library)

write_basic_package_version_file(sampan-config-version.cmake COMPATIBILITY SameMinorVersion)
install(
  FILES ${PROJECT_BINARY_DIR}/sampan-config-version.cmake
  DESTINATION lib/cmake/sampan
  COMPONENT library)
