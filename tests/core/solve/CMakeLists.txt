find_package(nlohmann_json CONFIG REQUIRED)

stepwell_test(solve stepwell::solve nlohmann_json::nlohmann_json)
