stepwell_library(optimizer stepwell::kernels absl::flat_hash_map absl::function_ref TBB::tbb)
