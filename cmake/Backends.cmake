# Every source in a subfolder of src/kernels is a body, and is compiled once for each back end. But a
# back end that differs from another only in its dot product compiles just the families that call
# one, and shares the other's objects for the rest.
set(lowbit_kernels ${PROJECT_SOURCE_DIR}/src/kernels)
set(lowbit_generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB lowbit_kernel_bodies CONFIGURE_DEPENDS ${lowbit_kernels}/*/*.cpp)

# The families that call a dot product, each in a source of its name. In any other body, such a call
# does not compile.
set(lowbit_dot_families
  block_product depthwise dynamic gemm gguf_product grouped interleaved_depthwise)

list(JOIN lowbit_dot_families "|" names)
set(lowbit_dot_bodies ${lowbit_kernel_bodies})
list(FILTER lowbit_dot_bodies INCLUDE REGEX "/(${names}|isa/table)\\.cpp$")
set(others ${lowbit_kernel_bodies})
list(REMOVE_ITEM others ${lowbit_dot_bodies})
set_source_files_properties(${others} PROPERTIES COMPILE_DEFINITIONS LOWBIT_WITHOUT_DOT)

list(TRANSFORM lowbit_dot_families REPLACE ".+" "LOWBIT_OWN_FAMILY(\\0)\n" OUTPUT_VARIABLE lines)
string(JOIN "" lines ${lines})
file(CONFIGURE OUTPUT ${lowbit_generated}/kernels/dot_families.inc CONTENT "${lines}")

# Makes an object library of the sources in ARGN, compiled as bodies of `isa` with these flags.
function(lowbit_add_bodies target isa flags)
  add_library(${target} OBJECT ${ARGN})
  lowbit_set_compile_options(${target})
  # Link-time optimisation could move wide instructions into code that every CPU runs.
  set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  target_compile_options(${target} PRIVATE ${flags} -fno-lto -fno-exceptions)
  # Nothing unwinds through a kernel, and the tables for that are 2% of the library.
  target_compile_options(${target} PRIVATE
    $<$<CONFIG:Release>:-fno-asynchronous-unwind-tables -fno-unwind-tables>)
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
  # Parsing these takes longer than compiling most bodies.
  target_precompile_headers(lowbit_${isa} PRIVATE ${lowbit_intrinsics} <string_view>)
  list(APPEND lowbit_backends ${isa})
  list(APPEND lowbit_backend_objects $<TARGET_OBJECTS:lowbit_${isa}>)
  string(APPEND lowbit_backend_list "LOWBIT_BACKEND(${isa})\n")
endmacro()

set(lowbit_backends "")
set(lowbit_backend_objects "")
set(lowbit_backend_list "")
set(lowbit_intrinsics "")

lowbit_add_backend(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(lowbit_intrinsics <immintrin.h>)
  set(avx2_flags -mavx2 -mfma -mf16c)
  # g++ 12 warns about the deliberately undefined vectors inside its own intrinsics.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set(avx512_warnings -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl ${avx512_warnings})
  lowbit_add_backend(avx2 FLAGS ${avx2_flags})
  lowbit_add_backend(avxvnni SHARES avx2 FLAGS ${avx2_flags} -mavxvnni)
  lowbit_add_backend(avx512 FLAGS ${avx512_flags})
  lowbit_add_backend(avx512vnni SHARES avx512 FLAGS ${avx512_flags} -mavx512vnni)
else()
  set(lowbit_intrinsics <arm_neon.h>)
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
