# Every source in a subfolder of src/kernels is compiled once for each back end.
file(GLOB lowbit_kernel_bodies CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/*/*.cpp)
set(lowbit_backends "")
set(lowbit_backend_objects "")

function(lowbit_add_backend isa)
  set(target lowbit_${isa})
  add_library(${target} OBJECT ${lowbit_kernel_bodies})
  lowbit_set_compile_options(${target})
  # Link-time optimisation could move wide instructions into code that every CPU runs.
  set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  target_compile_options(${target} PRIVATE ${ARGN} -fno-lto -fno-exceptions ${lowbit_optimize})
  target_compile_definitions(${target} PRIVATE
    LOWBIT_ISA=${isa} LOWBIT_ISA_NAME="${isa}" LOWBIT_SIMD_HEADER="simd/${isa}.h")
  set(lowbit_backends ${lowbit_backends} ${isa} PARENT_SCOPE)
  set(lowbit_backend_objects ${lowbit_backend_objects} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

lowbit_add_backend(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  lowbit_add_backend(avx2 ${avx2_flags})
  lowbit_add_backend(avx512vnni ${avx2_flags}
    -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
endif()
