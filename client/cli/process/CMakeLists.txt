stepwell_library(process stepwell::error)
