add_executable(stepwell-bench-update main.cc)
target_link_libraries(stepwell-bench-update PRIVATE stepwell::optimizer)
# The loop that only moves bytes must be vectorised to be a fair floor.
target_compile_options(stepwell-bench-update PRIVATE -O3)
