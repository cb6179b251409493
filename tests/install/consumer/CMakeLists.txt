# Someone else's project, which knows Stepwell only as it is installed.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(stepwell 0.1 REQUIRED ${COMPONENTS})

add_executable(in_process in_process.cc)
target_link_libraries(in_process PRIVATE stepwell::core)

if(TARGET stepwell::client)
  add_executable(adadelta adadelta.cc)
  target_link_libraries(adadelta PRIVATE stepwell::client)
endif()
