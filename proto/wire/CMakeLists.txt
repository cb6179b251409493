stepwell_library(wire stepwell::error stepwell::messages PkgConfig::grpc)
