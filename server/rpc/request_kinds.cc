#include "server/rpc/request_kinds.h"

#include "stepwell/v1/run_service.pb.h"
#include "stepwell/v1/session_service.pb.h"

namespace stepwell::server {
namespace {

using google::protobuf::Message;

template <class... Types>
bool IsOneOf(const Message& message) {
  return ((As<Types>(message) != nullptr) || ...);
}

}  // namespace

const Message& Unwrapped(const Message& message) {
  if (!IsOneOf<v1::StreamRequest, v1::StreamResponse>(message)) return message;
  const google::protobuf::Reflection& fields = *message.GetReflection();
  const auto* set = fields.GetOneofFieldDescriptor(message, message.GetDescriptor()->oneof_decl(0));
  return set == nullptr ? message : fields.GetMessage(message, set);
}

bool OnlyReads(const Message& request) {
  // A run changes nothing but the session that it starts from.
  if (const auto* run = As<v1::MinimizeRequest>(request))
    return run->options().session_id().empty();
  if (const auto* run = As<v1::FitRequest>(request)) return run->options().session_id().empty();
  return IsOneOf<v1::GetSessionRequest, v1::ListSessionsRequest, v1::ReadSessionRequest,
                 v1::ExportSessionRequest, v1::ChooseColumnsRequest>(Unwrapped(request));
}

}  // namespace stepwell::server
