stepwell_library(rules stepwell::tensor hwy::hwy)
