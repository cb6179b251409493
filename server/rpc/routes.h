#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "google/protobuf/descriptor.h"
#include "server/rpc/call.h"

namespace stepwell::server {

// Serves one call. What it returns ends the call.
using Handler = std::function<Task<absl::Status>(Call&)>;

struct Route {
  const google::protobuf::MethodDescriptor* method;
  Handler handler;
};
using Routes = std::vector<Route>;

// The method of the first service in the .proto file that declares `Message`.
template <class Message>
const google::protobuf::MethodDescriptor* MethodBeside(const std::string& name) {
  return Message::descriptor()->file()->service(0)->FindMethodByName(name);
}

}  // namespace stepwell::server
