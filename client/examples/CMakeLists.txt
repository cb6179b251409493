add_executable(stepwell-example-adadelta adadelta.cc)
target_link_libraries(stepwell-example-adadelta PRIVATE stepwell::client)

add_executable(stepwell-example-in-process in_process.cc)
target_link_libraries(stepwell-example-in-process PRIVATE stepwell::core)
