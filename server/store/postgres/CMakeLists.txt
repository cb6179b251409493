pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq)
stepwell_library(postgres stepwell::store PkgConfig::libpq)
