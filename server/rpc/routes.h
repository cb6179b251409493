#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "google/protobuf/descriptor.h"
#include "server/rpc/call.h"
#include "server/sessions/envelope.h"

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

template <class Request, class Service>
Route RouteTo(Service& service, const std::string& name,
              Task<absl::Status> (*serve)(Service&, Call&)) {
  return {MethodBeside<Request>(name),
          [&service, serve](Call& call) { return serve(service, call); }};
}

// Ends the call with the answer of `service.Handle`.
template <class Service, class Request>
Task<absl::Status> AnswerLast(Service& service, const Request& request, Payload payload,
                              Call& call) {
  const Envelope envelope{std::move(payload), call.cancellation()};
  STEPWELL_CO_ASSIGN_OR_RETURN(const auto reply, co_await service.Handle(request, envelope));
  call.SendLast(reply.message, reply.payload.owner);
  co_return absl::OkStatus();
}

template <class Request, class Service>
Task<absl::Status> ServeUnary(Service& service, Call& call) {
  Request request;
  STEPWELL_CO_ASSIGN_OR_RETURN(Payload payload, co_await call.Receive(request));
  co_return co_await AnswerLast(service, request, std::move(payload), call);
}

template <class Request, class Service>
Route Unary(Service& service, const std::string& name) {
  return RouteTo<Request>(service, name, ServeUnary<Request, Service>);
}

}  // namespace stepwell::server
