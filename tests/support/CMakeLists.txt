stepwell_library(support stepwell::error GTest::gmock)
target_compile_definitions(stepwell_support PRIVATE STEPWELL_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                    STEPWELL_BINARY_DIR="${PROJECT_BINARY_DIR}")
