# The library, its header, the CMake package and the pkg-config file. All of it can be moved.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/roikit)
install(TARGETS ${libraries} EXPORT roikit)
install(FILES include/roikit.h TYPE INCLUDE)
install(EXPORT roikit NAMESPACE roikit:: FILE roikit-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(roikit-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/roikit-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN system_libraries " -l" pc_libraries)
configure_file(cmake/roikit.pc.in roikit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/roikit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
