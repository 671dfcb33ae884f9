# Defines lowbit::static and lowbit::shared, as far as they are installed, and lowbit::lowbit: the
# shared library if there is one.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

foreach(lowbit_kind shared static)
  include("${CMAKE_CURRENT_LIST_DIR}/lowbit-${lowbit_kind}.cmake" OPTIONAL)
  if(TARGET lowbit::${lowbit_kind} AND NOT TARGET lowbit::lowbit)
    add_library(lowbit::lowbit ALIAS lowbit::${lowbit_kind})
  endif()
endforeach()
unset(lowbit_kind)
