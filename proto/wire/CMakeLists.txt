stepwell_library(wire stepwell::error stepwell::messages gRPC::grpc++)
