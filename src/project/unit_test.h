#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "project/config.h"
#include "project/options.h"
#include "schema/types.h"

// The files tests/**/*.yaml. docs/testing.md gives their format.
namespace silt::project {

// One value of a row.
struct TestValue {
  std::string sql = "NULL";  // With the type that YAML gives it.
  // A scalar as it is written, which is what a column of a known type reads.
  std::optional<std::string> text;
  bool is_nested = false;
};

// The rows of an input or of an expected output. One of `rows`, `csv` and `query` gives them.
struct TestRows {
  Place place;
  std::vector<std::string> names;  // Of the columns in `rows`, in the order of their first use.
  std::vector<std::map<std::string, TestValue>> rows;
  std::optional<std::string> csv;
  std::string delimiter = ",";
  std::optional<std::string> query;
  schema::Schema columns;   // Those whose types are declared.
  bool is_partial = false;  // Whether the columns that it leaves out are ignored, and not NULL.
  std::optional<bool> replaces;  // Whether it takes the place of the earlier batches' rows.
};

struct TestBatch {
  std::vector<std::pair<std::string, TestRows>> inputs;  // With their names as written.
  std::map<std::string, Setting> variables;  // The test's, with the batch's own over them.
};

struct UnitTest {
  std::string name;
  Place place;
  std::string model;
  std::vector<TestBatch> batches;  // At least one.
  std::optional<TestRows> query;
  std::optional<TestRows> table;
  std::vector<std::pair<std::string, TestRows>> ctes;
};

// `file` is the path from the project's folder. Both throw UsageError with the place.
std::vector<UnitTest> ParseUnitTests(storage::Storage& storage, const Config& config,
                                     const std::string& file, const std::string& text);
std::vector<UnitTest> LoadUnitTests(storage::Storage& storage, const Config& config);

}  // namespace silt::project
