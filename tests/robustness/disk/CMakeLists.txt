stepwell_test(disk_faults stepwell::robustness_support)
