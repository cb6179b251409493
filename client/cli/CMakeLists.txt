add_subdirectory(plot)
add_subdirectory(process)

stepwell_library(cli stepwell::client stepwell::plot stepwell::process CLI11::CLI11
                 nlohmann_json::nlohmann_json)

add_executable(stepwell main.cc)
target_link_libraries(stepwell PRIVATE stepwell::cli)
target_compile_definitions(stepwell PRIVATE STEPWELL_VERSION="${PROJECT_VERSION}")
# It starts the server that lies beside it.
add_dependencies(stepwell stepwell-server)
