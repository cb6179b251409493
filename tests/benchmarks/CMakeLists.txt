add_subdirectory(update)
