// An input is a session's stored records, as they are once their rows' checksums have passed.

#include <utility>

#include "absl/time/clock.h"
#include "core/error/error.h"
#include "server/sessions/changes.h"
#include "server/sessions/journal.h"
#include "server/store/record_stream.h"
#include "stepwell/v1/session_service.pb.h"
#include "tests/fuzz/sample_session.h"
#include "tests/fuzz/target.h"

namespace stepwell::fuzz {
namespace {

using server::Head;
using server::StoredRecord;

// Holds the records of one session.
struct StreamStore : server::Store {
  void Start(server::Commit commit, std::function<void(absl::Status)> done) override {
    if (commit.kind == server::Commit::Kind::kReplace) stream.clear();
    server::RecordCutter(commit.records).Cut(SIZE_MAX, stream);
    done(absl::OkStatus());
  }

  absl::Status Load(const Head& /*head*/,
                    absl::FunctionRef<absl::Status(const StoredRecord&)> visit) override {
    absl::string_view rest = stream;
    const auto next = [&]() -> absl::StatusOr<absl::string_view> {
      const absl::string_view part = rest.substr(0, 61);
      rest.remove_prefix(part.size());
      return part;
    };
    return server::ReadRecords(next, [&](const StoredRecord& record) {
      // A payload is allocated at its stated size, which the row's checksum vouches for.
      return record.payload_size > 1 << 20 ? absl::DataLossError("too large") : visit(record);
    });
  }

  absl::StatusOr<std::optional<Head>> Find(const std::string&) override { std::abort(); }
  absl::StatusOr<std::vector<Head>> List(const std::string&, int) override { std::abort(); }
  absl::StatusOr<std::vector<std::string>> Expired(absl::Time, int) override { std::abort(); }
  uint64_t epoch() const override { return 0; }

  std::string stream;
};

template <class Request>
std::string SnapshotAnd(const Request& request) {
  StreamStore store;
  server::Journal journal(store);
  server::Session session = SampleSession("adam");
  Launch(journal.Save(session, true)).get().IgnoreError();
  Launch(journal.Log(session, request, {}, *server::Plan(session, request, {}), absl::Now()))
      .get()
      .IgnoreError();
  return store.stream;
}

}  // namespace

std::vector<std::string> Samples() {
  v1::Tensor tensor;
  tensor.set_name("x");
  tensor.add_values(1);
  tensor.add_values(2);
  v1::StepRequest step;
  *step.add_gradients() = tensor;
  step.mutable_write_id()->set_writer("w");
  step.mutable_write_id()->set_sequence(1);
  v1::SetParametersRequest set_parameters;
  *set_parameters.add_parameters() = tensor;
  set_parameters.set_expected_step(0);
  v1::SetOptionsRequest set_options;
  set_options.mutable_optimizer()->mutable_adam();
  return {SnapshotAnd(step), SnapshotAnd(set_parameters), SnapshotAnd(set_options),
          SnapshotAnd(v1::ResetStateRequest())};
}

bool Exercise(absl::string_view input) {
  StreamStore store;
  store.stream = std::string(input);
  static server::Executor executor;
  static server::MemoryBudget budget(size_t{1} << 30, executor);
  server::Journal journal(store);
  absl::StatusOr<server::Session> session = journal.Load({"sample", 1}, budget);
  if (!session.ok()) return false;
  Require(Launch(journal.Save(*session, true)).get().ok() &&
              server::Journal(store).Load({"sample", 1}, budget).ok(),
          "what was loaded can be saved and loaded again");
  return true;
}

}  // namespace stepwell::fuzz
