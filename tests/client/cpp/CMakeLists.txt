stepwell_test(client stepwell::client)
