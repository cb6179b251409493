#pragma once

#include <filesystem>

namespace stepwell::testing {

// A path in the checkout.
std::filesystem::path SourcePath(const std::filesystem::path& relative);

// A program of this build, such as "stepwell-server".
std::filesystem::path ProgramPath(const std::filesystem::path& name);

// A path in the public data sets beside the checkout. Tests skip themselves if it does not exist.
std::filesystem::path PublicDataPath(const std::filesystem::path& relative);

// A new folder, removed with everything in it on destruction.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace stepwell::testing
