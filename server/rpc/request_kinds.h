#pragma once

#include "google/protobuf/message.h"

namespace stepwell::server {

// Null unless the message is a T.
template <class T>
const T* As(const google::protobuf::Message& message) {
  return message.GetDescriptor() == T::descriptor() ? static_cast<const T*>(&message) : nullptr;
}

// The request or the response inside a message of SessionService.Stream, or else the message.
const google::protobuf::Message& Unwrapped(const google::protobuf::Message& message);

// Whether a read-only token may send it. Only the requests that are listed there are reads.
bool OnlyReads(const google::protobuf::Message& request);

}  // namespace stepwell::server
