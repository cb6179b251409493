stepwell_test(client stepwell::client)
add_dependencies(client_test stepwell-server)
