add_executable(stepwell-bench-many-sessions main.cc)
target_link_libraries(stepwell-bench-many-sessions PRIVATE stepwell::client stepwell::process)
