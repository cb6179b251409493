stepwell_test(table stepwell::table nlohmann_json::nlohmann_json)
