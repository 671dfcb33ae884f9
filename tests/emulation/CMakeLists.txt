# For each of these back ends, lowbit_tests_<isa> and lowbit_digest_<isa> run its sources over the
# intrinsics of this folder. Their objects come before the library, so the linker takes no native
# ones. They are built only on request.
set(emulated avxvnni avx512 avx512vnni)
set(flags ${avx2_flags} -O1 -Wno-psabi ${avx512_warnings})

foreach(isa IN LISTS emulated)
  lowbit_add_bodies(emulated_${isa} ${isa} "${flags}" ${lowbit_${isa}_bodies} ../simd/probes.cpp)
  target_include_directories(emulated_${isa} PRIVATE . ..)
  add_library(offer_${isa} OBJECT backends.cpp)
  lowbit_set_compile_options(offer_${isa})
  target_compile_definitions(offer_${isa} PRIVATE LOWBIT_EMULATED=${isa})
  set_target_properties(emulated_${isa} offer_${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  set(replaced ${isa} ${lowbit_${isa}_shares})
  list(REMOVE_ITEM replaced avx2)
  set(native_probes ${lowbit_backends})
  list(REMOVE_ITEM native_probes ${replaced})
  list(TRANSFORM native_probes PREPEND probes_)
  list(TRANSFORM replaced PREPEND emulated_)
  foreach(program lowbit_tests lowbit_digest)
    add_executable(${program}_${isa} $<TARGET_OBJECTS:${program}>)
    target_link_libraries(${program}_${isa} PRIVATE offer_${isa} ${replaced} lowbit)
  endforeach()
  target_link_libraries(lowbit_tests_${isa} PRIVATE ${native_probes} GTest::gtest_main)
endforeach()
