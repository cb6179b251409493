stepwell_library(store stepwell::error absl::cleanup absl::time PkgConfig::sqlite PkgConfig::xxhash
                 Threads::Threads)
add_subdirectory(postgres)
