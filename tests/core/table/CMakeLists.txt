find_package(nlohmann_json CONFIG REQUIRED)
stepwell_test(table stepwell::table nlohmann_json::nlohmann_json)
