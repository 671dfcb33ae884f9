find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
lowbit_unite_folders(binding_sources ${CMAKE_CURRENT_SOURCE_DIR})
nanobind_add_module(lowbit_python NB_SUPPRESS_WARNINGS NOSTRIP ${binding_sources})
set_target_properties(nanobind-static PROPERTIES
  UNITY_BUILD ${LOWBIT_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(nanobind-static PRIVATE ${lowbit_optimize})
target_include_directories(lowbit_python PRIVATE .)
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
  # The hash map's licence comes only as the opening of its header.
  install(FILES ${nanobind_root}/ext/robin_map/include/tsl/robin_map.h
    DESTINATION lowbit/third_party/robin_map COMPONENT python OPTIONAL)
elseif(LOWBIT_PYTHON_IN_PLACE)
  # Beside the Python sources, so that the checkout's package can be imported as it is.
  set_target_properties(lowbit_python PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/lowbit)
endif()
