stepwell_test(session_faults stepwell::sessions stepwell::robustness_support)
