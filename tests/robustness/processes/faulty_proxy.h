#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <random>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

namespace stepwell::testing {

// A proxy on loopback that drops, delays and repeats. It spreads its connections over servers on
// Unix sockets, and waits for one that is down.
class FaultyProxy {
 public:
  struct Faults {
    // The chance, for each burst of bytes either way, that it is lost with its connection.
    double drop = 0.01;
    // The chance that it is held for a few milliseconds.
    double delay = 0.02;
    // The chance that all that a client sent on a connection, lost bytes included, is sent again
    // on a new one after that has ended.
    double repeat = 0.5;
    // Changes those bytes first.
    std::function<void(std::string&)> alter_repeat;
  };

  FaultyProxy(std::vector<std::filesystem::path> servers, Faults faults, uint64_t seed);
  FaultyProxy(const FaultyProxy&) = delete;
  FaultyProxy& operator=(const FaultyProxy&) = delete;
  ~FaultyProxy();

  const std::string& address() const { return address_; }
  int drops() const { return drops_; }
  int repeats() const { return repeats_; }

 private:
  void Accept(const std::stop_token& stop, uint64_t seed);
  void Serve(const std::stop_token& stop, int client, uint64_t seed);
  // Returns what the client sent, up to a limit.
  std::string Relay(const std::stop_token& stop, int client, int server, std::mt19937& random);
  int ConnectToServer(const std::stop_token& stop, std::mt19937& random) const;

  const std::vector<std::filesystem::path> servers_;
  const Faults faults_;
  int listener_;
  std::string address_;
  std::atomic<int> drops_ = 0;
  std::atomic<int> repeats_ = 0;
  std::jthread acceptor_;
};

}  // namespace stepwell::testing
