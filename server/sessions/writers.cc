#include "server/sessions/writers.h"

#include <algorithm>

#include "core/error/error.h"

namespace stepwell::server {

absl::StatusOr<bool> Writers::IsRepeat(const v1::WriteId& id) const {
  if (id.writer().empty() && id.sequence() == 0) return false;
  if (id.writer().empty() || id.sequence() == 0) {
    return Error(reason::kInvalidRequest, "write_id needs both a writer and a sequence from 1");
  }
  if (id.writer().size() > kMaxWriterLength) {
    return Error(reason::kLimitExceeded, "write_id.writer has ", id.writer().size(),
                 " bytes; the limit is ", kMaxWriterLength);
  }
  const auto known = last_.find(id.writer());
  if (known == last_.end()) {
    const bool sent_before_mark = id.has_known_step() && id.known_step() < forgotten_step_;
    if (sent_before_mark || (id.sequence() > 1 && forgotten_step_ > 0)) {
      return Error(reason::kWriterForgotten, "writer ", Quote(id.writer()),
                   " is unknown, and writers from before step ", forgotten_step_,
                   " are forgotten, so this change is too old to judge; if it was never sent "
                   "before, send it as a new writer that knows the current step");
    }
    if (last_.size() >= kMaxWriters) {
      return Error(reason::kTooManyWriters, "the session remembers ", last_.size(),
                   " writers, which is the limit; reuse writers, or have them remembered for less");
    }
  }
  const uint64_t next = known == last_.end() ? 1 : known->second.sequence + 1;
  if (id.sequence() > next) {
    return Error(reason::kSequenceGap, "writer ", Quote(id.writer()), " sent sequence ",
                 id.sequence(), ", but its next is ", next);
  }
  return id.sequence() < next;
}

void Writers::Remember(const v1::WriteId& id, uint64_t step, absl::Time now) {
  if (!id.writer().empty()) Put(id.writer(), {id.sequence(), step + 1, now});
}

void Writers::Forget(absl::Time cutoff, uint64_t step) {
  absl::erase_if(last_, [&](const auto& entry) {
    const auto& [writer, change] = entry;
    if (change.time >= cutoff) return false;
    // A mark beyond the current step would refuse every new writer.
    forgotten_step_ = std::max(forgotten_step_, std::min(change.step, step));
    footprint_ -= FootprintOf(writer);
    return true;
  });
  if (last_.size() < last_.capacity() / 4) last_.rehash(0);
}

void Writers::Save(store::v1::Snapshot& snapshot) const {
  snapshot.set_forgotten_step(forgotten_step_);
  for (const auto& [name, change] : last_) {
    store::v1::Writer& writer = *snapshot.add_writers();
    writer.set_name(name);
    writer.set_sequence(change.sequence);
    writer.set_step(change.step);
    writer.set_time(absl::ToUnixMicros(change.time));
  }
}

void Writers::Load(const store::v1::Snapshot& snapshot) {
  forgotten_step_ = snapshot.forgotten_step();
  for (const store::v1::Writer& writer : snapshot.writers()) {
    Put(writer.name(), {writer.sequence(), writer.step(), absl::FromUnixMicros(writer.time())});
  }
}

void Writers::Put(const std::string& writer, LastChange change) {
  if (last_.insert_or_assign(writer, change).second) footprint_ += FootprintOf(writer);
}

}  // namespace stepwell::server
