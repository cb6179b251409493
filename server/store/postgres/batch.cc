#include "server/store/postgres/batch.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "server/store/postgres/sealing.h"

namespace stepwell::server::postgres {
namespace {

// In these, @ is the place of a head's commit in the arrays. Each `changed` gives the heads whose
// tokens were as expected; the index hands them out in order, so batches do not deadlock.
constexpr const char* kInsert = R"(
  changed AS (
    INSERT INTO stepwell.heads
    SELECT name, {tokens}[@], nullif({expiries}[@], 0), {heads}[@], nextval('stepwell.lists'), 1
    FROM unnest({names}) AS name WHERE {ready} ORDER BY name
    ON CONFLICT DO NOTHING
    RETURNING name, list, parts))";

// A statement does not see its own changes, so the inner SELECT finds the list that was replaced.
constexpr const char* kUpdate = R"(
  changed AS (
    UPDATE stepwell.heads
    SET token = {tokens}[@], expires = nullif({expiries}[@], 0), sealed = {heads}[@],
        list = CASE {appends}[@] WHEN 1 THEN list ELSE nextval('stepwell.lists') END,
        parts = {appends}[@] * parts + 1
    WHERE name = ANY ({names}) AND token = {old_tokens}[@] AND {ready}
    RETURNING name, list, parts),
  loosened AS (
    INSERT INTO stepwell.loose
    SELECT (SELECT list FROM stepwell.heads WHERE name = changed.name)
    FROM changed WHERE parts = 1))";

constexpr const char* kDelete = R"(
  changed AS (
    DELETE FROM stepwell.heads WHERE name = ANY ({names}) AND {old_tokens}[@] IN (0, token)
    RETURNING name, list),
  loosened AS (INSERT INTO stepwell.loose SELECT list FROM changed))";

constexpr const char* kAddPart = R"(,
  added AS (
    INSERT INTO stepwell.parts SELECT list, parts, nullif({staged}, 0), {parts}[@] FROM changed))";

// The lock keeps the staged list from being given up on between this check and the commit.
constexpr const char* kStagedIsKept = R"(
  EXISTS (SELECT FROM stepwell.loose WHERE list = $8 AND kept_until IS NOT NULL FOR UPDATE))";
constexpr const char* kAdoptStaged = R"(,
  adopted AS (DELETE FROM stepwell.loose WHERE list = {staged} AND EXISTS (SELECT FROM changed)))";

std::string Statement(absl::string_view change, absl::string_view rest, bool staged) {
  return absl::StrReplaceAll(
      absl::StrCat("WITH", change, rest, staged ? kAdoptStaged : "", " SELECT @ FROM changed"),
      {{"@", "array_position($1, name)"},
       {"{ready}", staged ? kStagedIsKept : "true"},
       {"{names}", "$1"},
       {"{old_tokens}", "$2"},
       {"{tokens}", "$3"},
       {"{expiries}", "$4"},
       {"{heads}", "$5"},
       {"{appends}", "$6"},
       {"{parts}", "$7"},
       {"{staged}", "$8"}});
}

const char* StatementFor(Batch::Verb verb, bool staged) {
  static const auto& statements =
      *new std::vector{Statement(kInsert, kAddPart, false), Statement(kInsert, kAddPart, true),
                       Statement(kUpdate, kAddPart, false), Statement(kUpdate, kAddPart, true),
                       Statement(kDelete, "", false)};
  return statements[2 * static_cast<int>(verb) + (staged ? 1 : 0)].c_str();
}

}  // namespace

Batch::Verb Batch::VerbOf(const Commit& commit) {
  if (commit.kind == Commit::Kind::kRemove) return Verb::kDelete;
  const bool creates = commit.kind == Commit::Kind::kReplace && commit.old_token == 0;
  return creates ? Verb::kInsert : Verb::kUpdate;
}

void Batch::Add(const Commit& commit, const std::string& part) {
  commits_.push_back(&commit);
  names_.Add(commit.head.name);
  old_tokens_.Add(commit.old_token);
  tokens_.Add(commit.head.token);
  expiries_.Add(ExpiryOf(commit.head));
  heads_.Add(SealHead(commit.head));
  appends_.Add(commit.kind == Commit::Kind::kAppend ? 1 : 0);
  parts_.Add(part);
}

std::vector<absl::Status> Batch::Send(Connection& connection, uint64_t staged) const {
  const Verb verb = VerbOf(*commits_.front());
  const absl::StatusOr<Rows> changed = connection.Commit(
      StatementFor(verb, staged != 0),
      {names_, old_tokens_, tokens_, expiries_, heads_, appends_, parts_, staged});
  std::vector<absl::Status> outcomes(commits_.size(), changed.status());
  if (!changed.ok()) return outcomes;
  std::vector<bool> made(commits_.size());
  for (int row = 0; row < changed->size(); ++row) made.at(changed->Integer(row, 0) - 1) = true;
  for (size_t i = 0; i < commits_.size(); ++i) {
    const bool unconditional = verb == Verb::kDelete && commits_[i]->old_token == 0;
    if (!made[i] && !unconditional) outcomes[i] = ChangedSession(commits_[i]->head.name);
  }
  return outcomes;
}

}  // namespace stepwell::server::postgres
