stepwell_test(plot stepwell::plot)
