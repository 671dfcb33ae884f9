# Every source in a subfolder of src/kernels is a body, and is compiled once for each back end. But a
# back end that differs from another only in its dot product compiles just the folders that call
# one, and shares the other's objects for the rest.
set(lowbit_kernels ${PROJECT_SOURCE_DIR}/src/kernels)
set(lowbit_generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB lowbit_kernel_bodies CONFIGURE_DEPENDS ${lowbit_kernels}/*/*.cpp)

function(lowbit_find_dot_bodies)
  set(bodies ${lowbit_kernels}/isa/table.cpp)
  set(families "")
  foreach(body IN LISTS lowbit_kernel_bodies)
    cmake_path(GET body PARENT_PATH folder)
    file(GLOB neighbours ${folder}/*)
    foreach(neighbour IN LISTS neighbours)
      file(STRINGS ${neighbour} calls REGEX "^[^/]*[ (]dot(_[a-z]+)?\\(")
      if(calls)
        file(READ ${body} code)
        string(REGEX MATCH "LOWBIT_DEFINE_KERNELS(\\([^)]*\\))" definition "${code}")
        string(APPEND families "LOWBIT_IMPORT_FAMILY${CMAKE_MATCH_1}\n")
        list(APPEND bodies ${body})
        break()
      endif()
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT ${lowbit_generated}/kernels/dot_families.inc CONTENT "${families}")
  set(lowbit_dot_bodies ${bodies} PARENT_SCOPE)
endfunction()

# Makes an object library of the sources in ARGN, compiled as bodies of `isa` with these flags.
function(lowbit_add_bodies target isa flags)
  add_library(${target} OBJECT ${ARGN})
  lowbit_set_compile_options(${target})
  # Link-time optimisation could move wide instructions into code that every CPU runs.
  set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  target_compile_options(${target} PRIVATE ${flags} -fno-lto -fno-exceptions)
  # A fuzzer learns nothing from a kernel's comparisons, and tracing them is slow.
  target_compile_options(${target} PRIVATE
    $<$<BOOL:${LOWBIT_BUILD_FUZZERS}>:-fno-sanitize-coverage=trace-cmp>)
  target_include_directories(${target} PRIVATE ${lowbit_generated})
  target_compile_definitions(${target} PRIVATE LOWBIT_ISA=${isa} LOWBIT_ISA_NAME="${isa}"
    LOWBIT_SHARED_ISA=${lowbit_${isa}_shares} LOWBIT_SIMD_HEADER="simd/${isa}.h")
endfunction()

# lowbit_add_backend(isa [SHARES other] [FLAGS flag...])
macro(lowbit_add_backend isa)
  cmake_parse_arguments(backend "" SHARES FLAGS ${ARGN})
  if(backend_SHARES)
    set(lowbit_${isa}_shares ${backend_SHARES})
    set(lowbit_${isa}_bodies ${lowbit_dot_bodies})
  else()
    set(lowbit_${isa}_shares ${isa})
    set(lowbit_${isa}_bodies ${lowbit_kernel_bodies})
  endif()
  set(lowbit_${isa}_flags ${backend_FLAGS} ${lowbit_optimize_kernels})
  lowbit_add_bodies(lowbit_${isa} ${isa} "${lowbit_${isa}_flags}" ${lowbit_${isa}_bodies})
  list(APPEND lowbit_backends ${isa})
  list(APPEND lowbit_backend_objects $<TARGET_OBJECTS:lowbit_${isa}>)
  string(APPEND lowbit_backend_list "LOWBIT_BACKEND(${isa})\n")
endmacro()

lowbit_find_dot_bodies()
set(lowbit_backends "")
set(lowbit_backend_objects "")
set(lowbit_backend_list "")

lowbit_add_backend(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  lowbit_add_backend(avx2 FLAGS ${avx2_flags})
  lowbit_add_backend(avxvnni SHARES avx2 FLAGS ${avx2_flags} -mavxvnni)
  lowbit_add_backend(avx512 FLAGS ${avx512_flags})
  lowbit_add_backend(avx512vnni SHARES avx512 FLAGS ${avx512_flags} -mavx512vnni)
else()
  # Scheduling before register allocation hoists loads until the tiles spill. Renaming lets the
  # later pass space out dependent instructions instead, which in-order cores need.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set(neon_flags -fno-schedule-insns -frename-registers)
  endif()
  lowbit_add_backend(neon FLAGS ${neon_flags})
  lowbit_add_backend(neondot SHARES neon FLAGS ${neon_flags} -march=armv8.2-a+dotprod)
  lowbit_add_backend(neoni8mm SHARES neon FLAGS ${neon_flags} -march=armv8.2-a+dotprod+i8mm)
endif()

file(CONFIGURE OUTPUT ${lowbit_generated}/kernels/backend_list.inc CONTENT "${lowbit_backend_list}")
set_source_files_properties(${lowbit_kernels}/backends.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${lowbit_generated})
