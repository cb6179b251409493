#include "server/access/watched_files.h"

#include <cerrno>
#include <fstream>
#include <sstream>
#include <utility>

#include "core/error/error.h"
#include "spdlog/spdlog.h"

namespace stepwell::server {

absl::Status WatchedFiles::LoadFirst() {
  seen_ = Read();
  return LoadSeen();
}

void WatchedFiles::Poll() {
  const absl::StatusOr<Texts> before = std::exchange(seen_, Read());
  if (seen_ != before || seen_ == tried_) return;
  if (const absl::Status status = LoadSeen(); status.ok()) {
    spdlog::info("reloaded {}", Quote(paths_[0].string()));
  } else {
    spdlog::error("keeping what was loaded before: {}", std::string(status.message()));
  }
}

absl::StatusOr<WatchedFiles::Texts> WatchedFiles::Read() const {
  Texts texts;
  for (const std::filesystem::path& path : paths_) {
    std::stringstream text;
    if (!path.empty()) {
      const std::ifstream file(path);
      if (!file) return absl::ErrnoToStatus(errno, "cannot read " + Quote(path.string()));
      text << file.rdbuf();
    }
    texts.push_back(text.str());
  }
  return texts;
}

absl::Status WatchedFiles::LoadSeen() {
  tried_ = seen_;
  STEPWELL_RETURN_IF_ERROR(seen_.status());
  absl::Status status = load_(*seen_);
  if (status.ok()) return status;
  return Error(reason::kInvalidFile, Quote(paths_[0].string()), ": ", status.message());
}

}  // namespace stepwell::server
