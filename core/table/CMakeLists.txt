stepwell_library(table stepwell::error stepwell::tensor)
target_link_libraries(stepwell_table PRIVATE $<BUILD_INTERFACE:FastFloat::fast_float> TBB::tbb)
