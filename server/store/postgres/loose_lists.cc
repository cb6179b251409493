#include "server/store/postgres/loose_lists.h"

#include "core/error/error.h"

namespace stepwell::server::postgres {
namespace {

constexpr const char* kBeginStaging = R"(
  INSERT INTO stepwell.loose VALUES (nextval('stepwell.lists'), now() + $1 * interval '1 ms')
  RETURNING list)";

constexpr const char* kStagePart = R"(
  WITH kept AS (
    UPDATE stepwell.loose SET kept_until = now() + $4 * interval '1 ms'
    WHERE list = $1 AND kept_until IS NOT NULL RETURNING list)
  INSERT INTO stepwell.parts SELECT list, $2, NULL, $3 FROM kept RETURNING list)";

// A statement of its own, so that whichever then deletes a list sees all that was added to it.
constexpr const char* kGiveUpOnOverdue = R"(
  UPDATE stepwell.loose SET kept_until = NULL WHERE kept_until < now())";

// A list's own row goes when it is next chosen, and found empty.
constexpr const char* kDeleteUnkept = R"(
  WITH chosen AS (
    SELECT list FROM stepwell.loose WHERE kept_until IS NULL LIMIT 512 FOR UPDATE SKIP LOCKED),
  found AS (
    SELECT ctid, sum(length(sealed)) OVER (ROWS UNBOUNDED PRECEDING) - length(sealed) AS before
    FROM stepwell.parts WHERE list = ANY (ARRAY(SELECT list FROM chosen)) LIMIT 4096),
  deleted AS (
    DELETE FROM stepwell.parts
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM found WHERE before < 32 << 20)) RETURNING staged),
  loosened AS (INSERT INTO stepwell.loose SELECT staged FROM deleted WHERE staged IS NOT NULL),
  emptied AS (
    DELETE FROM stepwell.loose WHERE list = ANY (ARRAY(SELECT list FROM chosen))
    AND (SELECT true FROM stepwell.parts WHERE list = loose.list LIMIT 1) IS NULL)
  SELECT FROM chosen LIMIT 1)";

uint64_t Milliseconds(absl::Duration duration) { return absl::ToInt64Milliseconds(duration); }

}  // namespace

absl::StatusOr<uint64_t> BeginStaging(Connection& connection, absl::Duration keep) {
  STEPWELL_ASSIGN_OR_RETURN(const Rows list, connection.Query(kBeginStaging, {Milliseconds(keep)}));
  return list.Integer(0, 0);
}

absl::Status StagePart(Connection& connection, uint64_t list, uint64_t position,
                       const std::string& part, absl::Duration keep) {
  STEPWELL_ASSIGN_OR_RETURN(
      const Rows added, connection.Query(kStagePart, {list, position, part, Milliseconds(keep)}));
  if (added.size() == 1) return absl::OkStatus();
  return Error(reason::kUnavailable, "a large commit stalled, and its parts were reclaimed");
}

absl::Status AbandonStaging(Connection& connection, uint64_t list) {
  return connection.Query("UPDATE stepwell.loose SET kept_until = NULL WHERE list = $1", {list})
      .status();
}

absl::StatusOr<bool> ReclaimSome(Connection& connection) {
  STEPWELL_RETURN_IF_ERROR(connection.Query(kGiveUpOnOverdue).status());
  STEPWELL_ASSIGN_OR_RETURN(const Rows chosen, connection.Query(kDeleteUnkept));
  return chosen.size() > 0;
}

}  // namespace stepwell::server::postgres
