#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "project/quality.h"
#include "project/schedule.h"

namespace silt::project {

enum class SchemaChange : uint8_t { kAddNewColumns, kFail, kIgnore, kSync };

// One of the models that a TableSet stands for.
struct Instance {
  engine::TableName name;
  std::vector<std::string> table;  // In the source's database.
  // Values, as SQL, that take the place of the source's own options. An empty one removes it.
  std::map<std::string, std::string> options;
};

// One file of models/: a MODEL header, a query, and what follows it. Sources and kinds read their
// own clauses. In all SQL, variables are expanded and batch macros are not.
struct Model {
  engine::TableName name;
  Place place;  // Of the header.
  Clause header{"MODEL", {}};
  std::optional<Clause> source;
  Clause kind{"VIEW", {}};

  std::optional<std::string> description;
  schema::Schema columns;  // Empty unless they are declared.
  std::vector<std::string> partitioned_by;
  std::vector<std::string> clustered_by;
  lake::Properties properties;
  SchemaChange on_schema_change = SchemaChange::kAddNewColumns;
  bool runs_on_spark = false;
  std::optional<int64_t> freshness_ms;
  // For rows of @source that a join turns away. Without a limit they wait for good.
  bool lets_rows_wait = true;
  std::optional<int64_t> max_wait_ms;
  Schedule schedule;
  std::vector<RowRule> row_rules;
  std::vector<Audit> audits;

  // For a Python function that is called for each batch, a digest of its code. The query then
  // reads the function's rows as @source.
  std::optional<std::string> function;
  std::string query;
  int query_line = 1;
  // What runs after a commit.
  std::vector<Piece> statements;
  // Those that the header, the query, the audits and the statements use.
  std::set<std::string> batch_macros;
  // Of the query, whether or not it runs incrementally, and of the macros that it calls. Lines are
  // the file's. @source and the model's own table are not among the tables.
  engine::QueryFacts facts;
  // The line on which the query reads the model's own table, if it does.
  std::optional<int> self_line;
  // Tables that must be built first, though a change in them is no reason to run.
  std::vector<engine::TableUse> audit_inputs;
  // Digests of the parts that the table depends on, by their names, and one of them all. They do
  // not change with comments or spacing.
  std::map<std::string, std::string> parts;
  std::string digest;

  std::string DisplayName() const { return engine::DisplayName(name); }
  bool uses_interval_macros() const;
  // Those that do not depend on the batch are filled in.
  Bindings Bind(int64_t now_micros) const;

  // `file` is the path from the project's folder. `exists` tells whether there is a file at such a
  // path; a Python model has none. Throws UsageError.
  static Model Parse(const std::string& file, std::string_view text, const Library& library,
                     const std::function<bool(const std::string&)>& exists = nullptr,
                     std::optional<std::string> function = std::nullopt,
                     const std::optional<Instance>& instance = std::nullopt);
};

}  // namespace silt::project
