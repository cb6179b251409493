#include "client/cpp/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <string>

#include "core/error/error.h"

namespace stepwell {

absl::StatusOr<Buffer> ReadWholeFile(const std::filesystem::path& path) {
  const std::string what = "cannot read " + Quote(path.string());
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), what);
  Buffer contents(size);
  std::ifstream file(path, std::ios::binary);
  if (!file.read(contents.as<char>().data(), static_cast<std::streamsize>(size))) {
    return absl::ErrnoToStatus(errno == 0 ? EIO : errno, what);
  }
  return contents;
}

absl::Status WriteFileAtomically(const std::filesystem::path& path,
                                 std::span<const std::byte> bytes) {
  const auto failure = [&] {
    return absl::ErrnoToStatus(errno, "cannot write " + Quote(path.string()));
  };
  std::string draft = path.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return failure();
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fdopen(descriptor, "wb"), fclose);
  if (fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      fflush(file.get()) != 0 || fsync(descriptor) != 0 ||
      rename(draft.c_str(), path.c_str()) != 0) {
    absl::Status status = failure();
    unlink(draft.c_str());
    return status;
  }
  const int folder = open(std::filesystem::absolute(path).parent_path().c_str(), O_RDONLY);
  absl::Status status = fsync(folder) == 0 ? absl::OkStatus() : failure();
  close(folder);
  return status;
}

}  // namespace stepwell
