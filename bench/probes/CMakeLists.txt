add_library(lowbit_probes MODULE core_limits.cpp session_runs.cpp)
lowbit_set_compile_options(lowbit_probes)
target_link_libraries(lowbit_probes PRIVATE lowbit)
set_target_properties(lowbit_probes PROPERTIES
  PREFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
