#include "server/store/store.h"

#include "core/error/error.h"

namespace stepwell::server {

absl::Status DamagedSession(const std::string& name, absl::string_view what) {
  return Error(reason::kDamaged, "session ", Quote(name), " is damaged in the store (", what,
               "); delete it, or restore a backup");
}

absl::Status ChangedSession(const std::string& name) {
  return Error(reason::kStoreConflict, "session ", Quote(name), " has changed in the store");
}

absl::Status NewerFormat(int64_t found, int64_t known) {
  return Error(reason::kStoreFailed, "the store has format ", found,
               ", but this server reads only up to format ", known, "; upgrade it");
}

}  // namespace stepwell::server
