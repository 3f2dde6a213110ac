#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/databases/client.h"
#include "sources/source.h"

namespace silt::sources::databases {

// The options that say where in which database the rows are: connection, table or query, and types.
class Whereabouts {
 public:
  // Throws UsageError.
  Whereabouts(const project::Clause& clause, const Consumer& consumer);

  project::Address address() const { return connection_.Resolve(); }
  const std::vector<std::string>& table() const { return table_; }
  std::shared_ptr<Client> Connect(engine::Engine& engine, Warm* warm = nullptr) const;
  // `bindings` fill in a query's time macros.
  Origin Describe(Client& client, const project::Bindings& bindings) const;
  // Gives the columns the types that the option `types` asks for.
  void Retype(Columns& columns) const;
  // Changes when the rows come from elsewhere.
  std::string Digest() const;

 private:
  project::Connection connection_;
  std::vector<std::string> table_;
  std::optional<project::Option> query_;
  std::optional<project::Option> types_option_;
  delta::Schema types_;
};

// The origin's columns that the option names. Throws at the option's place.
Columns NamedColumns(const project::Option& option, const Origin& origin);

// `query` as change rows of one type.
std::string AsChanges(const std::string& query, const char* change_type, int64_t sequence);

}  // namespace silt::sources::databases
