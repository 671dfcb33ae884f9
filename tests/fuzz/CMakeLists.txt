# Without LOWBIT_BUILD_FUZZERS the sources still have compile commands, which clang-tidy needs.
function(lowbit_add_fuzz_objects target)
  add_library(${target} OBJECT ${ARGN})
  lowbit_set_compile_options(${target})
  target_include_directories(${target} PRIVATE ..)
endfunction()

lowbit_add_fuzz_objects(fuzz_support choices.cpp field_mutations.cpp message.cpp node_mutations.cpp
  same_bits.cpp tensor_mutations.cpp ../support/model_writer.cpp)
if(LOWBIT_BUILD_FUZZERS)
  target_compile_options(fuzz_support PRIVATE -fno-sanitize=fuzzer-no-link)
endif()

foreach(name builder cache language model operator reader)
  lowbit_add_fuzz_objects(${name}_fuzzer_main ${name}_fuzzer.cpp)
  if(LOWBIT_BUILD_FUZZERS)
    add_executable(${name}_fuzzer)
    target_link_libraries(${name}_fuzzer PRIVATE ${name}_fuzzer_main fuzz_support lowbit)
    # same_bits.cpp stands in for kernels::active(), to change the back end between runs.
    target_link_options(${name}_fuzzer PRIVATE
      -fsanitize=fuzzer LINKER:--wrap=_ZN6lowbit7kernels6activeEv)
  endif()
endforeach()
