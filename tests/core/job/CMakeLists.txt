stepwell_test(job stepwell::job)
