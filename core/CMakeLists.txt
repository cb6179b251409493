add_subdirectory(error)

# All of the core, for programs that optimize in process.
add_library(stepwell_core INTERFACE)
add_library(stepwell::core ALIAS stepwell_core)
target_link_libraries(stepwell_core INTERFACE stepwell::error)
