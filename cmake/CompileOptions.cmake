# The kernels are tuned at -O2, and the rest is smaller with it. A parent project that sets no build
# type gets it too, since unoptimised kernels are of no use.
set(lowbit_optimize $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O2>)
# The Check build type compiles quickly: only the kernels are optimised, and they are not sanitized.
set(lowbit_optimize_kernels ${lowbit_optimize}
  $<$<CONFIG:Check>:-O2> $<$<CONFIG:Check>:-fno-sanitize=all>)

# The options of every target that sees the library's private headers.
function(lowbit_set_compile_options target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  # The same bits everywhere: a multiply and an add fuse only where the code says so.
  target_compile_options(${target} PRIVATE
    -fno-fast-math -ffp-contract=off -fno-math-errno
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers
    $<$<BOOL:${LOWBIT_WERROR}>:-Werror>)
endfunction()

# Parsing these again for each of many small files would take a quarter of the build.
function(lowbit_precompile_headers target)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <atomic> <cmath> <cstring>
    <filesystem> <functional> <list> <map> <memory> <numeric> <optional> <span> <stdexcept> <string>
    <variant> <vector> ${ARGN})
endfunction()

# Replaces the list of sources `variable`, which lie under `root`, by one file for each folder that
# includes them. That takes half the time to compile, but their private names must differ. CMake's
# own unity builds write absolute paths, with which ccache could not serve another checkout.
function(lowbit_unite_folders variable root)
  if(NOT LOWBIT_UNITY_BUILD)
    return()
  endif()
  set(groups "")
  foreach(source IN LISTS ${variable})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${root})
    cmake_path(GET source PARENT_PATH group)
    if(source STREQUAL "kernels/backends.cpp")  # The emulated tests link their own in its place.
      set(group backends)
    endif()
    string(MAKE_C_IDENTIFIER "all_${group}" group)
    list(APPEND groups ${group})
    string(APPEND ${group}_text "#include \"${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES groups)
  set(united "")
  foreach(group IN LISTS groups)
    file(CONFIGURE OUTPUT unity/${group}.cpp CONTENT "${${group}_text}")
    list(APPEND united ${CMAKE_CURRENT_BINARY_DIR}/unity/${group}.cpp)
  endforeach()
  set(${variable} ${united} PARENT_SCOPE)
endfunction()

# A shared object exports only what the version script `map` lists. Apple's linker reads no such file.
function(lowbit_limit_exports target map)
  if(NOT APPLE)
    target_link_options(${target} PRIVATE LINKER:--version-script=${map} LINKER:--gc-sections)
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${map})
  endif()
endfunction()
