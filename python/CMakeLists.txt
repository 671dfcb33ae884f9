find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(lowbit_python NB_SUPPRESS_WARNINGS NOSTRIP ${binding_sources})
lowbit_set_compile_options(lowbit_python)
target_link_libraries(lowbit_python PRIVATE lowbit)
set_target_properties(lowbit_python PROPERTIES OUTPUT_NAME _core)
lowbit_limit_exports(lowbit_python ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(SKBUILD)
  install(TARGETS lowbit_python LIBRARY DESTINATION lowbit COMPONENT python)

  # The extension contains nanobind and its hash map, whose licences ask to travel with it.
  cmake_path(GET nanobind_DIR PARENT_PATH nanobind_root)
  file(GLOB nanobind_licence ${nanobind_root}-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_licence} DESTINATION lowbit/third_party/nanobind COMPONENT python)
  set(robin_map ${nanobind_root}/ext/robin_map/include/tsl/robin_map.h)
  if(EXISTS ${robin_map})
    file(READ ${robin_map} header)
    string(REGEX MATCH "^[^#]*" opening_comment "${header}")
    file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/LICENSE "${opening_comment}")
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/LICENSE
      DESTINATION lowbit/third_party/robin_map COMPONENT python)
  endif()
else()
  # Beside the Python sources, so that the checkout's package can be imported as it is.
  set_target_properties(lowbit_python PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/lowbit)
endif()
