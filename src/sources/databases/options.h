#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/databases/client.h"
#include "sources/source.h"

namespace silt::sources::databases {

// The options that say where in which database the rows are: connection, table or query, types and
// exclude_columns.
class SourceTable {
 public:
  // Throws UsageError.
  SourceTable(const project::Clause& clause, const Consumer& consumer);

  project::Address address() const { return connection_.Resolve(); }
  const std::vector<std::string>& table() const { return table_; }
  const Exclusions& exclusions() const { return exclusions_; }
  // The option `types` as it was written.
  std::string types_text() const { return types_option_ ? types_option_->value() : ""; }
  std::shared_ptr<Client> Connect(engine::Session& session, ClientPool* pool = nullptr) const;
  // Only the columns that the model needs are read. `bindings` fill in a query's time macros.
  Origin Describe(Client& client, const project::Bindings& bindings, bool needs_utc = false) const;
  // Gives the columns the types that the option `types` asks for, and says which are read.
  void Fit(Columns& columns) const;
  // Changes when the rows come from elsewhere.
  std::string Digest() const;

 private:
  project::Connection connection_;
  std::vector<std::string> table_;
  std::optional<project::Option> query_;
  std::optional<project::Option> types_option_;
  schema::Schema types_;
  Exclusions exclusions_;
  engine::ColumnUse use_;
  bool reads_all_granted_;
};

// The origin's columns that the option names, which are read from now on. Throws at the option's
// place.
Columns NamedColumns(const project::Option& option, Origin& origin);
// The same for a column that is known to be there.
Column Require(const std::string& name, Origin& origin);

// Those of the origin's unique keys whose columns can all be read.
std::vector<std::vector<std::string>> UsableKeys(const Origin& origin);

// `query` as change rows of one type.
std::string AsChanges(const std::string& query, const char* change_type, int64_t sequence);

}  // namespace silt::sources::databases
