# The install components `static` and `shared` are each a whole package: the library, the headers,
# and the files for find_package and pkg-config. Both may go into one prefix, which may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package ${PROJECT_BINARY_DIR}/package)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lowbit)
write_basic_package_version_file(${package}/lowbit-config-version.cmake
  COMPATIBILITY SameMajorVersion)

file(RELATIVE_PATH pc_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM lowbit_cxx_runtime PREPEND -l OUTPUT_VARIABLE pc_runtime)
list(JOIN pc_runtime " " pc_runtime)

foreach(kind static shared)
  set(component COMPONENT ${kind})
  if(NOT kind STREQUAL lowbit_default_kind)
    list(APPEND component EXCLUDE_FROM_ALL)
  endif()

  # With no shared library to bring them in, a program needs these even without --static.
  if(kind STREQUAL "static")
    set(pc_runtime_field " ")
  else()
    set(pc_runtime_field "\nLibs.private: ")
  endif()
  configure_file(${CMAKE_CURRENT_LIST_DIR}/lowbit.pc.in ${package}/${kind}/lowbit.pc @ONLY)

  install(TARGETS ${lowbit_${kind}_target} EXPORT lowbit-${kind}
    ARCHIVE ${component}
    LIBRARY ${component}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT lowbit-${kind} NAMESPACE lowbit:: DESTINATION ${config_folder} ${component})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/lowbit TYPE INCLUDE ${component})
  install(FILES ${CMAKE_CURRENT_LIST_DIR}/lowbit-config.cmake ${package}/lowbit-config-version.cmake
    DESTINATION ${config_folder} ${component})
  install(FILES ${package}/${kind}/lowbit.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${component})
endforeach()
