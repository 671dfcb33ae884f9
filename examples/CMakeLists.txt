# Each example sees the public headers only, and runs as a test.
file(GLOB example_sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${example_sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE lowbit::lowbit)
  add_test(NAME example.${name} COMMAND ${name})
endforeach()
