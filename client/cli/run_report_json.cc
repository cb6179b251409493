#include <vector>

#include "client/cli/command.h"
#include "client/cli/run_report.h"
#include "nlohmann/json.hpp"

namespace stepwell::cli {
namespace {

using Json = nlohmann::ordered_json;

Json ByName(const std::vector<std::string>& names, const std::vector<double>& values) {
  // Appended directly: the names are unique, and a look-up in an ordered object is a scan.
  Json::object_t object;
  for (size_t i = 0; i < names.size(); ++i) object.emplace_back(names[i], values[i]);
  return object;
}

Json RunAsJson(const JobResult& result) {
  const Summary& summary = result.summary;
  Json json = {{"parameters", ByName(result.parameters, summary.parameters)},
               {"loss", summary.loss},
               {"steps", summary.steps},
               {"converged", summary.converged},
               {"stop_reason", std::string(NameOf(summary.stop_reason))},
               {"message", summary.message},
               {"method", summary.method},
               {"seconds", summary.seconds}};
  if (!result.columns.empty()) {
    json["columns"] = result.columns;
    json["rows"] = summary.rows;
    json["rows_skipped"] = result.rows_skipped;
  }
  if (!summary.standard_errors.empty()) {
    json["standard_errors"] = ByName(result.parameters, summary.standard_errors);
  }
  if (summary.r_squared) json["r_squared"] = *summary.r_squared;
  if (!summary.notes.empty()) json["notes"] = summary.notes;
  if (result.session_step) json["session_step"] = *result.session_step;
  return json;
}

}  // namespace

void PrintJsonReport(std::span<const JobResult> results, bool as_array) {
  Json array = Json::array();
  for (const JobResult& result : results) array.push_back(RunAsJson(result));
  PrintJson(as_array ? array : array.front());
}

}  // namespace stepwell::cli
