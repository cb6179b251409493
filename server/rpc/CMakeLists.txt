find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
stepwell_library(rpc stepwell::namespaces stepwell::runs stepwell::wire ${GRPC_REFLECTION})
