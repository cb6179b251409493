add_subdirectory(store)
add_subdirectory(async)
add_subdirectory(memory)
add_subdirectory(sessions)
add_subdirectory(rpc)

add_executable(stepwell-server main.cc)
target_link_libraries(stepwell-server PRIVATE stepwell::postgres stepwell::rpc CLI11::CLI11)
target_compile_definitions(stepwell-server PRIVATE STEPWELL_VERSION="${PROJECT_VERSION}")
