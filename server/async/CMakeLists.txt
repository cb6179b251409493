stepwell_library(async stepwell::error absl::synchronization absl::time Threads::Threads)
