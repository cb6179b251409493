stepwell_library(namespaces stepwell::messages stepwell::monitor)
