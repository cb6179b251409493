#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"

namespace stepwell::server {

// Files that are loaded together, and again whenever they change. Not thread-safe.
class WatchedFiles {
 public:
  using Texts = std::vector<std::string>;
  // Takes each file's text. If it fails, it must leave what it had loaded before.
  using Load = std::function<absl::Status(const Texts&)>;

  // An empty path has an empty text.
  WatchedFiles(std::vector<std::filesystem::path> paths, Load load)
      : paths_(std::move(paths)), load_(std::move(load)) {}

  absl::Status LoadFirst();

  // Loads a change once two polls in a row have seen it, since the files may be half written, and
  // logs the outcome.
  void Poll();

 private:
  absl::StatusOr<Texts> Read() const;
  absl::Status LoadSeen();

  std::vector<std::filesystem::path> paths_;
  Load load_;
  absl::StatusOr<Texts> seen_;
  absl::StatusOr<Texts> tried_;
};

}  // namespace stepwell::server
