# Each example sees the public headers only, and runs as a test. Those that need a model get the
# demo's.
enable_language(C)
file(GLOB example_sources CONFIGURE_DEPENDS *.c *.cpp)
foreach(source ${example_sources})
  cmake_path(GET source FILENAME name)
  string(REGEX REPLACE "\\.cpp$" "" name ${name})
  string(REPLACE . _ name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE lowbit::lowbit)
  add_test(NAME example.${name}
    COMMAND ${name} ${PROJECT_SOURCE_DIR}/python/lowbit/demo_data/fashion.f32.onnx)
endforeach()

# This also holds lowbit.h to C99, and its structs to having no padding for a new field to hide in.
set_target_properties(run_model_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(run_model_c PRIVATE
  -Wall -Wextra -Wpedantic -Wpadded -Wstrict-prototypes $<$<BOOL:${LOWBIT_WERROR}>:-Werror>)
