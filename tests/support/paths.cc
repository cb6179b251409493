#include "tests/support/paths.h"

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace stepwell::testing {

namespace fs = std::filesystem;

fs::path SourcePath(const fs::path& relative) { return STEPWELL_SOURCE_DIR / relative; }

fs::path ProgramPath(const fs::path& name) { return fs::path(STEPWELL_BINARY_DIR) / "bin" / name; }

fs::path PublicDataPath(const fs::path& relative) {
  return SourcePath("../shared/data") / relative;
}

ScratchFolder::ScratchFolder() {
  std::string pattern = fs::temp_directory_path() / "stepwell-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace stepwell::testing
