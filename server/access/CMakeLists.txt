stepwell_library(access stepwell::async stepwell::wire absl::flat_hash_map OpenSSL::SSL
                 spdlog::spdlog)
