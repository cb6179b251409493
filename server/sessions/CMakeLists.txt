stepwell_library(sessions stepwell::convert stepwell::memory stepwell::store absl::random_random
                 nlohmann_json::nlohmann_json PkgConfig::xxhash spdlog::spdlog)
