#include "client/cli/data_file.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "core/error/error.h"
#include "core/tensor/buffer.h"

namespace stepwell::cli {

absl::StatusOr<Table> ReadDataFile(const std::string& path, CsvOptions options) {
  const auto failure = [&] {
    return Error(reason::kInvalidFile, "cannot read ", Quote(path), ": ", std::strerror(errno));
  };
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(path == "-" ? stdin
                                                                : std::fopen(path.c_str(), "rb"));
  if (!file) return failure();

  std::error_code no_size;
  const size_t size = std::filesystem::file_size(path, no_size);
  options.size_hint = no_size ? 0 : size;
  CsvReader reader(std::move(options));
  const Buffer piece(CsvReader::kBatchBytes);
  while (const size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
    STEPWELL_RETURN_IF_ERROR(reader.Append({piece.as<char>().data(), count}));
  }
  if (std::ferror(file.get()) != 0) return failure();
  return std::move(reader).Finish();
}

}  // namespace stepwell::cli
