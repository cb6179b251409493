stepwell_library(store_support stepwell::store stepwell::support)
