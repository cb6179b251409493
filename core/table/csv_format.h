#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace stepwell {

// What a user may say about a file. Whatever is left unset is found from the file.
struct CsvFormat {
  // The file's name, for messages.
  std::string source = "the file";
  char delimiter = '\0';
  char decimal = '\0';
  // Further marks for a missing value.
  std::vector<std::string> missing_marks;

  // From the options as users type them. An empty one is left unset.
  static absl::StatusOr<CsvFormat> Read(absl::string_view source, absl::string_view delimiter,
                                        absl::string_view decimal,
                                        std::vector<std::string> missing_marks);
};

}  // namespace stepwell
