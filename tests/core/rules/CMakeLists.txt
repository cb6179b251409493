find_package(nlohmann_json CONFIG REQUIRED)
stepwell_test(rules stepwell::optimizer nlohmann_json::nlohmann_json)
