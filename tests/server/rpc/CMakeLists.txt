stepwell_test(rpc stepwell::stubs stepwell::rpc)
add_dependencies(rpc_test stepwell-server)
