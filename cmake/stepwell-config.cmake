# find_package(stepwell) gives stepwell::core, and also stepwell::client if gRPC is found.
# COMPONENTS client insists on the client, and COMPONENTS core does not look for gRPC.
include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
find_dependency(hwy CONFIG)
find_dependency(TBB CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/stepwell-core.cmake)

if(EXISTS ${CMAKE_CURRENT_LIST_DIR}/stepwell-client.cmake
   AND NOT stepwell_FIND_COMPONENTS STREQUAL "core")
  # Otherwise gRPC would take CMake's module for protobuf, which suits only old releases.
  find_package(Protobuf CONFIG QUIET)
  find_package(gRPC CONFIG QUIET)
  if(gRPC_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/stepwell-client.cmake)
  endif()
endif()

foreach(stepwell_part ${stepwell_FIND_COMPONENTS})
  if(stepwell_FIND_REQUIRED_${stepwell_part} AND NOT TARGET stepwell::${stepwell_part})
    set(stepwell_FOUND FALSE)
    set(stepwell_NOT_FOUND_MESSAGE
        "There is no ${stepwell_part}. The components are core and client, which needs gRPC and a Stepwell built with STEPWELL_SERVICE.")
  endif()
endforeach()
