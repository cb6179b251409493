find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
stepwell_library(rpc stepwell::sessions stepwell::wire ${GRPC_REFLECTION})
