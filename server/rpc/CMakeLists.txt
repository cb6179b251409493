stepwell_library(rpc stepwell::namespaces stepwell::runs stepwell::wire ${GRPC_REFLECTION})
