#include "tests/robustness/sessions/local_server.h"

#include <vector>

#include "absl/strings/escaping.h"
#include "proto/convert/optimizer.h"
#include "tests/support/optimizers.h"

namespace stepwell::testing {
namespace {

template <Real T>
void FillRandomly(v1::Tensor& tensor, const char* name, size_t size, uint64_t seed) {
  const std::vector<T> values = RandomValues<T>(size, seed);
  tensor.set_name(name);
  tensor.set_dtype(sizeof(T) == 4 ? v1::DTYPE_FLOAT32 : v1::DTYPE_FLOAT64);
  tensor.add_shape(static_cast<int64_t>(size));
  tensor.set_data(values.data(), size * sizeof(T));
}

void AddRandomTensors(google::protobuf::RepeatedPtrField<v1::Tensor>& tensors, size_t size,
                      uint64_t seed) {
  FillRandomly<float>(*tensors.Add(), "w", size, 2 * seed);
  FillRandomly<double>(*tensors.Add(), "b", 2, 2 * seed + 1);
}

}  // namespace

absl::StatusOr<std::string> LocalServer::Bits(const std::string& id) {
  v1::ReadSessionRequest request;
  request.set_session_id(id);
  request.set_contents(v1::CONTENTS_ALL);
  request.set_encoding(v1::ENCODING_DATA);
  STEPWELL_ASSIGN_OR_RETURN(const v1::ReadSessionResponse response, Call(request));
  std::string text = absl::StrCat(id, " at step ", response.step(), "\n");
  const auto add = [&](const std::string& prefix, const auto& tensors) {
    for (const v1::Tensor& tensor : tensors) {
      absl::StrAppend(&text, prefix, tensor.name(), " ", absl::BytesToHexString(tensor.data()),
                      "\n");
    }
  };
  add("  ", response.parameters());
  for (const v1::TensorState& state : response.state())
    add("  " + state.name() + ".", state.slots());
  return text;
}

v1::CreateSessionRequest CreateRequest(const std::string& id, const OptimizerSpec& rule,
                                       size_t size) {
  v1::CreateSessionRequest request;
  request.set_session_id(id);
  request.set_request_id("request");
  *request.mutable_optimizer() = ToProto(rule).value();
  AddRandomTensors(*request.mutable_parameters(), size, 0);
  return request;
}

v1::StepRequest StepRequest(const std::string& id, size_t size, uint64_t sequence,
                            const std::string& writer) {
  v1::StepRequest request;
  request.set_session_id(id);
  request.mutable_write_id()->set_writer(writer);
  request.mutable_write_id()->set_sequence(sequence);
  AddRandomTensors(*request.mutable_gradients(), size, sequence);
  return request;
}

}  // namespace stepwell::testing
