stepwell_library(job stepwell::solve stepwell::table)
