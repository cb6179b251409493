add_executable(stepwell-bench-fits main.cc)
target_link_libraries(stepwell-bench-fits PRIVATE stepwell::solve benchmark::benchmark)
