find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  set(BUILD_GMOCK OFF)
  FetchContent_Declare(googletest
    GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.14.0 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(lowbit_tests ${test_sources})
lowbit_set_compile_options(lowbit_tests)
target_compile_options(lowbit_tests PRIVATE $<$<CONFIG:Release>:-O1>)
target_include_directories(lowbit_tests PRIVATE .)
target_link_libraries(lowbit_tests PRIVATE lowbit GTest::gtest_main)

include(GoogleTest)
gtest_discover_tests(lowbit_tests)
