stepwell_library(convert stepwell::messages stepwell::optimizer)
