// Stores many sessions, kills the server, and times its start and one step of each session.
// Arguments: the folder of stepwell-server, and the number of sessions.

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <future>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/process/child_server.h"
#include "client/cli/process/temporary_folder.h"
#include "client/cpp/client.h"
#include "core/error/error.h"

namespace stepwell {
namespace {

namespace fs = std::filesystem;

constexpr int kClients = 32;
constexpr size_t kParameters = 1000;

// Returns the sessions done in a second.
absl::StatusOr<double> ForEverySession(
    const ChildServer& server, int sessions,
    absl::FunctionRef<absl::Status(const Client&, const std::string&)> work) {
  const absl::Time start = absl::Now();
  std::atomic<int> next = 0;
  std::vector<std::future<absl::Status>> clients(kClients);
  for (auto& result : clients) {
    result = std::async(std::launch::async, [&] {
      const Client client(server.address());
      for (int i = 0; (i = next++) < sessions;) {
        STEPWELL_RETURN_IF_ERROR(work(client, absl::StrCat("session-", i)));
      }
      return absl::OkStatus();
    });
  }
  for (auto& result : clients) STEPWELL_RETURN_IF_ERROR(result.get());
  return sessions / absl::ToDoubleSeconds(absl::Now() - start);
}

int64_t PeakResidentKib(pid_t pid) {
  std::ifstream status(absl::StrCat("/proc/", pid, "/status"));
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  int64_t kib = 0;
  status >> kib;
  return kib;
}

// So that the start reads from the disk, as it would after a reboot.
void DropFromPageCache(const fs::path& folder) {
  for (const auto& entry : fs::directory_iterator(folder)) {
    const int file = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    close(file);
  }
}

absl::Status Measure(const fs::path& programs, int sessions) {
  const TemporaryFolder folder;
  const fs::path data = folder.path() / "data";
  const auto start_server = [&] {
    return ChildServer::Start(
        programs / "stepwell-server",
        {"--listen", "127.0.0.1:0", "--data-dir", data, "--memory-limit", "256MiB"},
        folder.path() / "log");
  };
  const std::vector<float> values(kParameters, 1);
  const auto create = [&](const Client& client, const std::string& id) {
    return client.CreateSession(id, {"adadelta"}, {{"x", values}}).status();
  };
  const auto step = [&](const Client& client, const std::string& id) {
    STEPWELL_ASSIGN_OR_RETURN(const Session session, client.OpenSession(id));
    return session.Step({{"x", values}}).status();
  };

  STEPWELL_ASSIGN_OR_RETURN(ChildServer first, start_server());
  STEPWELL_ASSIGN_OR_RETURN(const double created, ForEverySession(first, sessions, create));
  const int64_t peak_creating = PeakResidentKib(first.pid());
  first.Stop(SIGKILL);
  DropFromPageCache(data);

  const absl::Time start = absl::Now();
  STEPWELL_ASSIGN_OR_RETURN(const ChildServer second, start_server());
  const double ready = absl::ToDoubleSeconds(absl::Now() - start);
  STEPWELL_ASSIGN_OR_RETURN(const double stepped, ForEverySession(second, sessions, step));
  absl::PrintF(R"({"created_per_second": %f, "ready_seconds": %f, "stepped_per_second": %f, )"
               R"("peak_kib": %d, "disk_bytes": %d})"
               "\n",
               created, ready, stepped, std::max(peak_creating, PeakResidentKib(second.pid())),
               fs::file_size(data / "stepwell.db"));
  return absl::OkStatus();
}

}  // namespace
}  // namespace stepwell

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 3) return 2;
  const absl::Status status = stepwell::Measure(argv[1], std::stoi(argv[2]));
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
