add_subdirectory(support)
add_subdirectory(disk)
add_subdirectory(processes)
add_subdirectory(sessions)
