add_subdirectory(rules)
add_subdirectory(kernels)
add_subdirectory(optimizer)
add_subdirectory(table)
