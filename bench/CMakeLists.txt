find_package(benchmark REQUIRED)

file(GLOB benchmark_sources CONFIGURE_DEPENDS kernels/*.cpp)
add_executable(lowbit_bench ${benchmark_sources})
lowbit_set_compile_options(lowbit_bench)
target_link_libraries(lowbit_bench PRIVATE lowbit benchmark::benchmark)
