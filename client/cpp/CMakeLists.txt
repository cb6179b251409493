stepwell_library(client stepwell::convert stepwell::wire absl::synchronization)
