if(NOT CMAKE_CROSSCOMPILING)
  find_package(GTest QUIET)
endif()
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  set(BUILD_GMOCK OFF)
  if(EXISTS /usr/src/googletest/CMakeLists.txt)
    set(FETCHCONTENT_SOURCE_DIR_GOOGLETEST /usr/src/googletest)
  endif()
  FetchContent_Declare(googletest
    GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.14.0 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/simd/probes\\.cpp$")
list(FILTER test_sources EXCLUDE REGEX "/(allocation|digest|emulation|fuzz)/[^/]*$")
lowbit_unite_folders(test_sources ${CMAKE_CURRENT_SOURCE_DIR})
add_executable(lowbit_tests ${test_sources})
lowbit_set_compile_options(lowbit_tests)
lowbit_precompile_headers(lowbit_tests <random> <gtest/gtest.h>)
target_compile_options(lowbit_tests PRIVATE $<$<CONFIG:Release,Check>:-O1>)
target_include_directories(lowbit_tests PRIVATE .)
target_link_libraries(lowbit_tests PRIVATE lowbit GTest::gtest_main)

# The probes of the vector layer are compiled as kernel bodies are, once for each back end.
foreach(isa IN LISTS lowbit_backends)
  lowbit_add_bodies(probes_${isa} ${isa} "${lowbit_${isa}_flags}" simd/probes.cpp)
  target_include_directories(probes_${isa} PRIVATE .)
  target_link_libraries(lowbit_tests PRIVATE probes_${isa})
endforeach()
target_include_directories(lowbit_tests PRIVATE ${lowbit_generated})

# A program of its own, because it replaces the allocator.
add_executable(lowbit_allocation_tests
  allocation/c_api_test.cpp allocation/failed_allocation_test.cpp allocation/failing_allocator.cpp
  allocation/language_model_test.cpp support/gguf_writer.cpp support/model_writer.cpp)
lowbit_set_compile_options(lowbit_allocation_tests)
target_compile_options(lowbit_allocation_tests PRIVATE $<$<CONFIG:Release>:-O1>)
target_include_directories(lowbit_allocation_tests PRIVATE .)
target_link_libraries(lowbit_allocation_tests PRIVATE lowbit GTest::gtest_main)

# The int8 file is the demo's model as ONNX Runtime quantizes it; these tests run without Python.
set_property(SOURCE allocation/c_api_test.cpp allocation/failed_allocation_test.cpp
  api/service_test.cpp ${CMAKE_CURRENT_BINARY_DIR}/unity/all_api.cpp PROPERTY COMPILE_DEFINITIONS
  LOWBIT_F32_MODEL="${PROJECT_SOURCE_DIR}/python/lowbit/demo_data/fashion.f32.onnx"
  LOWBIT_INT8_MODEL="${CMAKE_CURRENT_SOURCE_DIR}/allocation/fashion.int8.onnx")

add_executable(lowbit_digest digest/main.cpp)
lowbit_set_compile_options(lowbit_digest)
target_compile_options(lowbit_digest PRIVATE $<$<CONFIG:Release,Check>:-O1>)
target_include_directories(lowbit_digest PRIVATE .)
target_link_libraries(lowbit_digest PRIVATE lowbit)

add_subdirectory(fuzz EXCLUDE_FROM_ALL)
if(avx2 IN_LIST lowbit_backends)
  add_subdirectory(emulation EXCLUDE_FROM_ALL)
endif()

include(GoogleTest)
gtest_discover_tests(lowbit_tests DISCOVERY_TIMEOUT 60)
gtest_discover_tests(lowbit_allocation_tests)
