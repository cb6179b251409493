stepwell_test(rules stepwell::optimizer nlohmann_json::nlohmann_json)
