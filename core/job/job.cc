#include "core/job/job.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/error/error.h"

namespace stepwell {
namespace {

// Roughly the names in a formula. They only help to find a file's header.
std::vector<std::string> WordsOf(absl::string_view formula) {
  std::vector<std::string> words;
  bool in_backticks = false;
  for (const absl::string_view part : absl::StrSplit(formula, '`')) {
    if (std::exchange(in_backticks, !in_backticks)) {
      words.emplace_back(part);
      continue;
    }
    for (const absl::string_view word :
         absl::StrSplit(part, absl::ByAnyChar(" \t\n~+-*/^(),"), absl::SkipEmpty())) {
      if (!absl::ascii_isdigit(word.front()) && word.front() != '.') words.emplace_back(word);
    }
  }
  return words;
}

}  // namespace

std::vector<std::string> Job::Declared() const {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const std::string& name : order) {
    if (options.start.contains(name) && seen.insert(name).second) names.push_back(name);
  }
  for (const auto& [name, value] : options.start) {
    if (!seen.contains(name)) names.push_back(name);
  }
  return names;
}

absl::StatusOr<std::vector<std::string>> ChooseColumns(const Job& job,
                                                       std::vector<std::string> columns) {
  STEPWELL_ASSIGN_OR_RETURN(
      const Formula model,
      Formula::Model(job.formula, {std::move(columns), job.Declared(), job.weights}));
  std::vector<std::string> chosen;
  for (const Formula::UsedColumn& column : model.columns()) chosen.push_back(column.name);
  return chosen;
}

CsvOptions CsvOptionsFor(const Job& job, CsvFormat format) {
  CsvOptions options{
      .format = std::move(format),
      .choose = [job](const std::vector<std::string>& names) { return ChooseColumns(job, names); },
      .expected_names = WordsOf(job.formula)};
  std::erase_if(options.expected_names,
                [&](const std::string& name) { return job.options.start.contains(name); });
  return options;
}

absl::StatusOr<Formula> FormulaOf(const Job& job, const Table* table) {
  if (table == nullptr) return Formula::Objective(job.formula, job.Declared());
  Vocabulary vocabulary{.parameters = job.Declared(), .weights = job.weights};
  for (const Column& column : table->columns) vocabulary.columns.push_back(column.name());
  std::ranges::copy(table->unloaded_names, std::back_inserter(vocabulary.columns));
  STEPWELL_ASSIGN_OR_RETURN(Formula model, Formula::Model(job.formula, vocabulary));
  for (const Formula::UsedColumn& column : model.columns()) {
    if (column.index < table->columns.size()) continue;
    return Error(reason::kInvalidRequest, "the formula reads column ", Quote(column.name),
                 ", which holds text or was not uploaded");
  }
  return model;
}

TableView ViewOf(const Table& table) {
  TableView view;
  for (const Column& column : table.columns) view.push_back({column.name(), column.values()});
  return view;
}

}  // namespace stepwell
