add_subdirectory(update)
add_subdirectory(fits)
