set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Compiles the .proto files given after FILES into the library stepwell::NAME. With GRPC, it holds
# their stubs instead of their messages.
function(stepwell_proto_library name)
  cmake_parse_arguments(arg "GRPC" "" "FILES;LINK" ${ARGN})
  if(arg_GRPC)
    set(suffix grpc.pb)
    set(generator --grpc_out=${generated}
                  --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(suffix pb)
    set(generator --cpp_out=${generated})
  endif()
  foreach(file ${arg_FILES})
    string(REGEX REPLACE "proto$" ${suffix} stem ${generated}/${file})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} ${generator} ${file}
      DEPENDS ${file})
    list(APPEND sources ${stem}.cc)
  endforeach()
  add_library(stepwell_${name} STATIC ${sources})
  add_library(stepwell::${name} ALIAS stepwell_${name})
  target_include_directories(stepwell_${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
  target_link_libraries(stepwell_${name} PUBLIC protobuf::libprotobuf ${arg_LINK})
  target_compile_options(stepwell_${name} PRIVATE -w)
  set_target_properties(stepwell_${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
stepwell_proto_library(messages FILES ${protos})

# Stepwell's own code calls gRPC with byte buffers. The tests use these, as other clients would.
if(STEPWELL_TESTS)
  list(FILTER protos INCLUDE REGEX "(_service|health)\\.proto$")
  stepwell_proto_library(stubs GRPC FILES ${protos} LINK stepwell::messages gRPC::grpc++)
endif()

add_subdirectory(convert)
add_subdirectory(wire)
