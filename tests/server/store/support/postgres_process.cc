#include "tests/server/store/support/postgres_process.h"

#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace stepwell::testing {

void PostgresProcess::Start() {
  // No test cuts the power under it, so it need not sync.
  daemon_.emplace(
      std::vector<std::string>{SourcePath("tests/support/postgres.sh"),
                               ProgramPath("../postgres-template"), folder_.path(), port_.number(),
                               "--fsync=off", "--shared_buffers=32MB", "--max_wal_size=128MB"},
      folder_.path() / "log", SIGQUIT);
  daemon_->AwaitReady([&] { return PQping(url().c_str()) == PQPING_OK; });
}

std::string PostgresProcess::url() const {
  return absl::StrCat("postgresql://postgres:", kPassword, "@", address(), "/postgres");
}

std::unique_ptr<server::postgres::Connection> PostgresProcess::Connect() const {
  return server::postgres::Connection::Open({url()}).value();
}

void PostgresProcess::Run(const std::string& sql) const {
  const absl::Status status = Connect()->RunScript(sql);
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

uint64_t PostgresProcess::Count(const std::string& rows) const {
  const std::string sql = "SELECT count(*) FROM " + rows;
  return Connect()->Query(sql.c_str()).value().Integer(0, 0);
}

}  // namespace stepwell::testing
