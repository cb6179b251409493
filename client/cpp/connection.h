#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "absl/time/time.h"

namespace grpc {
class Channel;
}

namespace stepwell {

struct ClientOptions {
  // How long a request goes on being retried after a server that had answered is lost.
  absl::Duration retry_for = absl::Seconds(60);
  // The same, for a server that has never answered.
  absl::Duration connect_for = absl::Seconds(2);
};

// A client's channel to one server, shared by everything made from that client. Thread-safe.
class Connection {
 public:
  Connection(std::string address, ClientOptions options);

  const std::string& address() const { return address_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  void NoteAnswer() { answered_.store(true, std::memory_order_relaxed); }
  absl::Duration Patience() const { return answered_ ? options_.retry_for : options_.connect_for; }

 private:
  std::string address_;
  ClientOptions options_;
  std::shared_ptr<grpc::Channel> channel_;
  std::atomic<bool> answered_ = false;
};

// 128 random bits in hexadecimal, to name a writer or a request.
std::string RandomName();

}  // namespace stepwell
