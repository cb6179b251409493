add_executable(stepwell-bench-paths main.cc)
target_link_libraries(stepwell-bench-paths PRIVATE stepwell::client)
