# What `cmake --install` gives C programs: libglia, the public header, a CMake package and a
# pkg-config file. Both of those find the rest from their own place, so the prefix may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(glia SHARED ${objects})
add_library(glia::glia ALIAS glia)
target_link_libraries(glia PRIVATE glia_options)
target_include_directories(glia INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
# The public API only grows, so the soname does not follow the version.
set_target_properties(glia PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
install(TARGETS glia EXPORT glia INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS glia-overlay RUNTIME DESTINATION "${CMAKE_INSTALL_LIBDIR}")
install(DIRECTORY include/ TYPE INCLUDE)

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/glia")
install(EXPORT glia NAMESPACE glia:: FILE glia-config.cmake DESTINATION "${package}")
write_basic_package_version_file(glia-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/glia-config-version.cmake" DESTINATION "${package}")

file(RELATIVE_PATH to_headers "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/glia.pc.in glia.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/glia.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
