stepwell_library(plot stepwell::solve stepwell::table)
