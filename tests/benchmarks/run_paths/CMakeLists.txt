add_executable(stepwell-bench-run-limits limits.cc)
target_link_libraries(stepwell-bench-run-limits PRIVATE stepwell::solve)
