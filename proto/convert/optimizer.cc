#include "proto/convert/optimizer.h"

#include <vector>

#include "core/error/error.h"
#include "core/rules/settings.h"

namespace stepwell {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

absl::StatusOr<std::vector<const FieldDescriptor*>> FieldsThatAreSet(const Message& message) {
  const auto& unknown = message.GetReflection()->GetUnknownFields(message);
  if (!unknown.empty()) {
    return Error(reason::kInvalidOption, message.GetDescriptor()->full_name(), " has no field ",
                 unknown.field(0).number(), " in this version of Stepwell");
  }
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

}  // namespace

absl::StatusOr<OptimizerSpec> FromProto(const v1::Optimizer& message) {
  STEPWELL_ASSIGN_OR_RETURN(const auto chosen, FieldsThatAreSet(message));
  if (chosen.empty()) return OptimizerSpec();
  OptimizerSpec spec{std::string(chosen[0]->name())};
  const Message& rule = v1::Optimizer::GetReflection()->GetMessage(message, chosen[0]);
  STEPWELL_ASSIGN_OR_RETURN(const auto fields, FieldsThatAreSet(rule));
  for (const FieldDescriptor* field : fields) {
    OptionValue& value = spec.options[std::string(field->name())];
    if (field->type() == FieldDescriptor::TYPE_BOOL) {
      value = rule.GetReflection()->GetBool(rule, field);
    } else if (field->type() == FieldDescriptor::TYPE_STRING) {
      value = rule.GetReflection()->GetString(rule, field);
    } else {
      value = rule.GetReflection()->GetDouble(rule, field);
    }
  }
  return spec;
}

absl::StatusOr<v1::Optimizer> ToProto(const OptimizerSpec& spec) {
  STEPWELL_RETURN_IF_ERROR(Settings::Resolve(spec).status());
  v1::Optimizer message;
  Message* rule = v1::Optimizer::GetReflection()->MutableMessage(
      &message, v1::Optimizer::descriptor()->FindFieldByName(spec.rule));
  for (const auto& [name, value] : spec.options) {
    const FieldDescriptor* field = rule->GetDescriptor()->FindFieldByName(name);
    if (const auto* on = std::get_if<bool>(&value)) {
      rule->GetReflection()->SetBool(rule, field, *on);
    } else if (const auto* choice = std::get_if<std::string>(&value)) {
      rule->GetReflection()->SetString(rule, field, *choice);
    } else {
      rule->GetReflection()->SetDouble(rule, field, std::get<double>(value));
    }
  }
  return message;
}

}  // namespace stepwell
