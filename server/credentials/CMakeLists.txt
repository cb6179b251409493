stepwell_library(credentials stepwell::access stepwell::store absl::cleanup)
