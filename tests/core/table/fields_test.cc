#include "core/table/fields.h"

#include <fstream>
#include <iterator>
#include <vector>

#include "gmock/gmock.h"
#include "nlohmann/json.hpp"
#include "tests/support/paths.h"

namespace stepwell::csv {
namespace {

using Records = std::vector<std::vector<std::string>>;

Records Split(const std::string& text) {
  Records records;
  FieldCursor cursor{text.data(), text.data() + text.size(), ','};
  while (cursor.at != cursor.end) {
    records.emplace_back();
    do {
      records.back().push_back(cursor.Read().Unescaped());
    } while (cursor.Advance());
  }
  return records;
}

TEST(FieldCursorTest, QuotesHoldDelimitersLineEndsAndQuotes) {
  EXPECT_EQ(Split("\"a,b\",\"c\r\nd\"\r\"\"\"e\"\"\",\n"),
            (Records{{"a,b", "c\r\nd"}, {"\"e\"", ""}}));
}

TEST(FieldCursorTest, SplitsEveryCaseOfCsvSpectrum) {
  const std::filesystem::path folder = testing::PublicDataPath("csv-spectrum");
  if (!exists(folder)) GTEST_SKIP() << "no public data";
  for (const auto& entry : std::filesystem::directory_iterator(folder / "csvs")) {
    std::ifstream file(entry.path());
    const Records records = Split({std::istreambuf_iterator<char>(file), {}});
    nlohmann::json rows = nlohmann::json::array();
    for (size_t row = 1; row < records.size(); ++row) {
      for (size_t i = 0; i < records[0].size(); ++i) rows[row - 1][records[0][i]] = records[row][i];
    }
    std::ifstream expected(folder / "json" / entry.path().filename().replace_extension("json"));
    EXPECT_EQ(rows, nlohmann::json::parse(expected)) << entry.path();
  }
}

}  // namespace
}  // namespace stepwell::csv
