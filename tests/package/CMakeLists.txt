# A user's project. check_package.py builds it outside the checkout, with PROGRAM set to an example.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES ${LANGUAGES})

if(SUBDIRECTORY)
  add_subdirectory(${SUBDIRECTORY} lowbit)
else()
  find_package(lowbit 0.1 REQUIRED)
endif()

get_target_property(type lowbit::lowbit TYPE)
string(TOUPPER ${KIND}_LIBRARY expected)
if(NOT type STREQUAL expected)
  message(FATAL_ERROR "lowbit::lowbit is a ${type}, but should be a ${expected}")
endif()

add_executable(program ${PROGRAM})
target_link_libraries(program PRIVATE lowbit::lowbit)
