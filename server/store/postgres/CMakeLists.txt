stepwell_library(postgres stepwell::store PkgConfig::libpq)
