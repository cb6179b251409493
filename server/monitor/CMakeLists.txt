stepwell_library(monitor stepwell::access stepwell::store nlohmann_json::nlohmann_json PkgConfig::prometheus
                 PkgConfig::libevent)
# Newer gRPC and protobuf log through Abseil.
if(TARGET absl::log_initialize)
  target_link_libraries(stepwell_monitor PRIVATE absl::log_initialize absl::log_sink_registry)
endif()
