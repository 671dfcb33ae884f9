# The static library compiles the sources, and the shared one is linked from the same objects.
# BUILD_SHARED_LIBS chooses which of them is lowbit::lowbit, and so is built and installed by
# default. The tests and the Python extension use private symbols, and always link the static one.
if(BUILD_SHARED_LIBS)
  set(lowbit_default_kind shared)
else()
  set(lowbit_default_kind static)
endif()
set(lowbit_static_target lowbit)
set(lowbit_shared_target lowbit_shared)

# Each folder of src/import is a file format; see src/import/formats.h.
file(GLOB formats RELATIVE ${PROJECT_SOURCE_DIR}/src/import CONFIGURE_DEPENDS src/import/*)
list(FILTER formats EXCLUDE REGEX "\\.")
list(TRANSFORM formats REPLACE ".+" "LOWBIT_FORMAT(\\0)\n")
string(JOIN "" formats ${formats})
file(CONFIGURE OUTPUT ${lowbit_generated}/format_list.inc CONTENT "${formats}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(REMOVE_ITEM sources ${lowbit_kernel_bodies})
set(loading_sources ${sources})
list(FILTER loading_sources INCLUDE REGEX "/src/(graph|nodes|builder|cache|import|passes|api/builder|api/c/builder)/([a-z_0-9]+/)*[a-z_0-9]+\\.cpp$")
list(REMOVE_ITEM sources ${loading_sources})
lowbit_unite_folders(sources ${PROJECT_SOURCE_DIR}/src)
lowbit_unite_folders(loading_sources ${PROJECT_SOURCE_DIR}/src)

# The name of this build, which keeps its packed weights on disk apart from any other build's.
file(GLOB_RECURSE named_files CONFIGURE_DEPENDS src/*.cpp src/*.h include/*.h)
set(build_name ${lowbit_generated}/build_name.cpp)
add_custom_command(OUTPUT ${build_name}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${build_name}
    "-DNAME=${PROJECT_VERSION} ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_PROCESSOR}"
    -P ${CMAKE_CURRENT_LIST_DIR}/BuildName.cmake
  DEPENDS ${named_files} ${CMAKE_CURRENT_LIST_DIR}/BuildName.cmake
  VERBATIM)

# These folders run when a model is loaded or its shapes change, so they are compiled for size. They
# come last, because the linker keeps the first copy of a function that they share with the rest.
add_library(lowbit_loading OBJECT ${loading_sources} ${build_name})
set(lowbit_other_objects ${lowbit_backend_objects} $<TARGET_OBJECTS:lowbit_loading>)
add_library(lowbit STATIC ${sources} ${lowbit_other_objects})
foreach(target lowbit lowbit_loading)
  lowbit_set_compile_options(${target})
  lowbit_precompile_headers(${target})
  target_include_directories(${target} PRIVATE ${lowbit_generated})
  # Outside the kernels, copying and padding blocks of code buys no speed for its 8% of size.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(${target} PRIVATE
      -freorder-blocks-algorithm=simple -fno-reorder-blocks-and-partition -falign-jumps=1)
  endif()
endforeach()
target_compile_options(lowbit PRIVATE ${lowbit_optimize})
target_compile_options(lowbit_loading PRIVATE $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-Os>)
target_compile_definitions(lowbit PRIVATE LOWBIT_VERSION="${PROJECT_VERSION}")

# What a C compiler does not link by itself, such as stdc++ and m.
set(lowbit_cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER lowbit_cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|c\\+\\+abi|m)$")
list(REMOVE_DUPLICATES lowbit_cxx_runtime)
foreach(library IN LISTS lowbit_cxx_runtime)
  target_link_libraries(lowbit INTERFACE $<$<LINK_LANGUAGE:C>:${library}>)
endforeach()

add_library(lowbit_shared SHARED $<TARGET_OBJECTS:lowbit> ${lowbit_other_objects})
add_dependencies(lowbit_shared lowbit)
lowbit_limit_exports(lowbit_shared ${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(lowbit_shared PROPERTIES
  OUTPUT_NAME lowbit
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINKER_LANGUAGE CXX)
if(NOT BUILD_SHARED_LIBS)
  set_target_properties(lowbit_shared PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

foreach(kind static shared)
  set(target ${lowbit_${kind}_target})
  add_library(lowbit::${kind} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${kind})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PUBLIC Threads::Threads)
endforeach()
add_library(lowbit::lowbit ALIAS ${lowbit_${lowbit_default_kind}_target})
