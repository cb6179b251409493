stepwell_library(error absl::cord absl::status absl::statusor absl::strings absl::str_format)
