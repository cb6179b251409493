stepwell_test(kernels stepwell::optimizer)
