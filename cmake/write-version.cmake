# cmake -DVERSION=1.2.3 -DFILE=wavelift-config-version.cmake -P write-version.cmake
include(CMakePackageConfigHelpers)
write_basic_package_version_file("${FILE}" VERSION "${VERSION}" COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
