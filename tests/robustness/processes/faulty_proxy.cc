#include "tests/robustness/processes/faulty_proxy.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <future>
#include <list>
#include <string_view>
#include <system_error>
#include <utility>

namespace stepwell::testing {
namespace {

using std::chrono::milliseconds;

constexpr int kPollMilliseconds = 20;
constexpr size_t kLongestRepeat = size_t{4} << 20;

bool Chance(double probability, std::mt19937& random) {
  return std::bernoulli_distribution(probability)(random);
}

bool Readable(int socket) {
  pollfd polled{socket, POLLIN};
  return poll(&polled, 1, kPollMilliseconds) > 0;
}

bool SendAll(int socket, std::string_view bytes) {
  return send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

}  // namespace

FaultyProxy::FaultyProxy(std::vector<std::filesystem::path> servers, Faults faults, uint64_t seed)
    : servers_(std::move(servers)),
      faults_(std::move(faults)),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int on = 1;
  if (setsockopt(listener_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      bind(listener_, generic, size) != 0 || listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
  address_ = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  acceptor_ = std::jthread([this, seed](const std::stop_token& stop) { Accept(stop, seed); });
}

FaultyProxy::~FaultyProxy() {
  acceptor_ = {};
  close(listener_);
}

void FaultyProxy::Accept(const std::stop_token& stop, uint64_t seed) {
  std::mt19937 seeds(seed);
  std::list<std::future<void>> connections;
  while (!stop.stop_requested()) {
    connections.remove_if([](const std::future<void>& connection) {
      return connection.wait_for(milliseconds(0)) == std::future_status::ready;
    });
    const int client =
        Readable(listener_) ? accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC) : -1;
    if (client < 0) continue;
    connections.push_back(
        std::async(std::launch::async, &FaultyProxy::Serve, this, stop, client, seeds()));
  }
}

void FaultyProxy::Serve(const std::stop_token& stop, int client, uint64_t seed) {
  std::mt19937 random(seed);
  int server = ConnectToServer(stop, random);
  std::string sent = Relay(stop, client, server, random);
  close(client);
  close(server);
  if (!Chance(faults_.repeat, random)) return;

  if (faults_.alter_repeat) faults_.alter_repeat(sent);
  std::this_thread::sleep_for(milliseconds(random() % 30));
  server = ConnectToServer(stop, random);
  if (SendAll(server, sent)) ++repeats_;
  std::array<char, 65536> replies{};
  while (!stop.stop_requested() && Readable(server) &&
         recv(server, replies.data(), replies.size(), 0) > 0) {
  }
  close(server);
}

std::string FaultyProxy::Relay(const std::stop_token& stop, int client, int server,
                               std::mt19937& random) {
  std::string sent;
  std::string buffer(size_t{1} << 20, '\0');
  std::array<pollfd, 2> ends = {{{client, POLLIN}, {server, POLLIN}}};
  while (!stop.stop_requested()) {
    poll(ends.data(), ends.size(), kPollMilliseconds);
    for (const pollfd& end : ends) {
      if (end.revents == 0) continue;
      const ssize_t size = recv(end.fd, buffer.data(), buffer.size(), 0);
      if (size <= 0) return sent;
      const std::string_view burst(buffer.data(), size);
      if (end.fd == client && sent.size() < kLongestRepeat) sent += burst;
      if (Chance(faults_.drop, random)) {
        ++drops_;
        return sent;
      }
      if (Chance(faults_.delay, random)) std::this_thread::sleep_for(milliseconds(random() % 10));
      if (!SendAll(end.fd == client ? server : client, burst)) return sent;
    }
  }
  return sent;
}

int FaultyProxy::ConnectToServer(const std::stop_token& stop, std::mt19937& random) const {
  while (!stop.stop_requested()) {
    sockaddr_un address{.sun_family = AF_UNIX};
    servers_[random() % servers_.size()].string().copy(address.sun_path,
                                                       sizeof address.sun_path - 1);
    const int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(server, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return server;
    close(server);
    std::this_thread::sleep_for(milliseconds(2));
  }
  return -1;
}

}  // namespace stepwell::testing
