stepwell_library(memory stepwell::async stepwell::tensor)
