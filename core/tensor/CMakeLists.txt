stepwell_library(tensor stepwell::error absl::inlined_vector)
