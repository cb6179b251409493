add_subdirectory(support)
stepwell_test(store stepwell::store_support)
