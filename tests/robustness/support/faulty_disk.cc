#include "tests/robustness/support/faulty_disk.h"

#include <algorithm>
#include <utility>

namespace stepwell::testing {

class FaultyDisk::File : public server::ForwardingFile {
 public:
  File(FaultyDisk& disk, Contents& contents) : disk_(disk), contents_(contents) {}

  int Write(absl::string_view data, sqlite3_int64 offset) override {
    const auto lock = disk_.BeginChange();
    const bool fails = ++disk_.writes_ == disk_.faults_.failing_write;
    if (fails && !disk_.faults_.failing_write_lands) return SQLITE_IOERR_WRITE;
    const int64_t room = std::max<int64_t>(contents_.size + disk_.free_ - offset, 0);
    const absl::string_view written = data.substr(0, room);
    if (written.empty()) return SQLITE_FULL;
    disk_.Resize(contents_, std::max<int64_t>(contents_.size, offset + std::ssize(written)));
    if (const int result = ForwardingFile::Write(written, offset)) return result;
    for (absl::string_view rest = written; !rest.empty();) {
      const absl::string_view sector = rest.substr(0, kSectorBytes - offset % kSectorBytes);
      contents_.unsynced.push_back({offset, std::string(sector)});
      offset += std::ssize(sector);
      rest.remove_prefix(sector.size());
    }
    if (fails) return SQLITE_IOERR_WRITE;
    return written.size() < data.size() ? SQLITE_FULL : SQLITE_OK;
  }

  int Truncate(sqlite3_int64 size) override {
    const auto lock = disk_.BeginChange();
    size = (size + chunk_bytes_ - 1) / chunk_bytes_ * chunk_bytes_;
    if (!disk_.Resize(contents_, size)) return SQLITE_IOERR_TRUNCATE;
    contents_.unsynced.push_back({size, ""});
    return ForwardingFile::Truncate(size);
  }

  int Sync(int /*flags*/) override {
    const auto lock = disk_.BeginChange();
    if (++disk_.syncs_ == disk_.faults_.failing_sync) return SQLITE_IOERR_FSYNC;
    if (disk_.faults_.ignores_syncs) return SQLITE_OK;
    for (const Change& change : contents_.unsynced) change.ApplyTo(contents_.synced);
    contents_.unsynced.clear();
    return SQLITE_OK;
  }

  // Reserves space as SQLite's Unix VFS does.
  int Control(int operation, void* argument) override {
    if (operation == SQLITE_FCNTL_CHUNK_SIZE) {
      chunk_bytes_ = *static_cast<int*>(argument);
      return SQLITE_OK;
    }
    if (operation != SQLITE_FCNTL_SIZE_HINT) return ForwardingFile::Control(operation, argument);
    const sqlite3_int64 size = *static_cast<sqlite3_int64*>(argument);
    return chunk_bytes_ > 1 && size > contents_.size ? Truncate(size) : SQLITE_OK;
  }

 private:
  static constexpr int kSectorBytes = 512;

  FaultyDisk& disk_;
  Contents& contents_;
  int chunk_bytes_ = 1;
};

void FaultyDisk::Change::ApplyTo(std::string& contents) const {
  const size_t end = offset + bytes.size();
  if (bytes.empty() || end > contents.size()) contents.resize(end);
  contents.replace(offset, bytes.size(), bytes);
}

FaultyDisk::FaultyDisk(std::filesystem::path folder, Faults faults)
    : ForwardingVfs(sqlite3_vfs_find(nullptr)),
      folder_(std::move(folder)),
      faults_(std::move(faults)) {
  for (const auto& [name, bytes] : ReadFolder(folder_)) {
    if (name.starts_with("stepwell.db")) files_[name] = {bytes, {}, std::ssize(bytes)};
  }
}

FaultyDisk::FaultyDisk(std::filesystem::path folder) : FaultyDisk(std::move(folder), {}) {}

server::SqliteOptions FaultyDisk::Options() const {
  return {.folder = folder_, .vfs = name(), .part_bytes = 16384, .checkpoint_bytes = 131072};
}

void FaultyDisk::LeaveFree(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  free_ = bytes;
}

void FaultyDisk::WriteWithoutSync(const FolderImage& image) {
  const std::scoped_lock lock(mutex_);
  WriteFolder(image, folder_);
  for (auto& [name, contents] : files_) {
    contents.unsynced.push_back({0, image.at(name)});
    Resize(contents, std::ssize(image.at(name)));
  }
}

FolderImage FaultyDisk::AfterPowerCut(Survivors survivors, std::mt19937& random) const {
  const std::scoped_lock lock(mutex_);
  // The commit count does not pass through SQLite. Its newest value is the hardest to live up to.
  FolderImage image = {{"commit-count", ReadFolder(folder_)["commit-count"]}};
  std::bernoulli_distribution survives(survivors == Survivors::kNone   ? 0
                                       : survivors == Survivors::kHalf ? 0.5
                                       : survivors == Survivors::kMost ? 0.98
                                                                       : 1);
  for (const auto& [name, contents] : files_) {
    std::string& bytes = image[name] = contents.synced;
    for (const Change& change : contents.unsynced) {
      if (survives(random)) change.ApplyTo(bytes);
    }
  }
  return image;
}

int FaultyDisk::writes() const {
  const std::scoped_lock lock(mutex_);
  return writes_;
}

int FaultyDisk::syncs() const {
  const std::scoped_lock lock(mutex_);
  return syncs_;
}

std::unique_ptr<server::ForwardingFile> FaultyDisk::Wrap(const std::string& path, int /*flags*/) {
  const std::scoped_lock lock(mutex_);
  return std::make_unique<File>(*this, files_[std::filesystem::path(path).filename()]);
}

int FaultyDisk::Delete(const char* path, int /*sync_folder*/) {
  const auto lock = BeginChange();
  if (auto file = files_.extract(std::filesystem::path(path).filename())) Resize(file.mapped(), 0);
  return ForwardingVfs::Delete(path, 0);
}

std::unique_lock<std::recursive_mutex> FaultyDisk::BeginChange() {
  std::unique_lock lock(mutex_);
  if (faults_.before_change) faults_.before_change(*this);
  return lock;
}

bool FaultyDisk::Resize(Contents& contents, int64_t size) {
  if (size - contents.size > free_) return false;
  free_ -= size - contents.size;
  contents.size = size;
  return true;
}

}  // namespace stepwell::testing
