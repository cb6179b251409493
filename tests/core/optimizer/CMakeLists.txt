stepwell_test(optimizer stepwell::optimizer rapidcheck)
