stepwell_test(formula stepwell::formula)
