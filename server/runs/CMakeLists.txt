stepwell_library(runs stepwell::job stepwell::sessions)
target_link_libraries(stepwell_runs PRIVATE TBB::tbb)
