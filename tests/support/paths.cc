#include "tests/support/paths.h"

namespace stepwell::testing {

namespace fs = std::filesystem;

fs::path SourcePath(const fs::path& relative) { return STEPWELL_SOURCE_DIR / relative; }

fs::path ProgramPath(const fs::path& name) { return fs::path(STEPWELL_BINARY_DIR) / "bin" / name; }

fs::path PublicDataPath(const fs::path& relative) {
  return SourcePath("../shared/data") / relative;
}

}  // namespace stepwell::testing
