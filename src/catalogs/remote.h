#pragma once

#include <functional>
#include <map>
#include <memory>

#include "engine/database.h"
#include "iceberg/format.h"
#include "lake/catalog.h"
#include "project/catalog_settings.h"
#include "storage/credentials.h"

namespace silt::catalogs {

// A table's name in a catalog.
struct RemoteName {
  std::vector<std::string> schema;  // One part, unless schemas are nested.
  std::string table;

  // Of a model, which is in the schema main if it names none.
  static RemoteName Of(const lake::TableName& model);
  // For a catalog whose schemas are not nested.
  std::string FlatSchema() const;
  std::string ToString() const;
};

// What it takes to open the tables that a catalog points to.
struct Formats {
  engine::Database& database;
  lake::Format& delta;
};

// Another system's catalog. Any thread may call it. All calls throw if it cannot be reached.
class Remote {
 public:
  virtual ~Remote() = default;

  // Null if it has no such table. A table that can be kept follows the catalog by itself.
  struct Found {
    lake::TablePtr table;
    bool can_be_kept = false;
  };
  virtual Found Open(const RemoteName& name, const Formats& formats) = 0;
  virtual std::vector<std::string> ListTables(const std::string& schema) = 0;

  // Makes the entry show the table as it is now, as far as this type of catalog can hold it. Throws
  // if the name is that of a table elsewhere.
  virtual void Register(const RemoteName& name, const lake::Snapshot& snapshot) = 0;
  // Returns whether there was an entry for this table. It deletes no file.
  virtual bool Unregister(const RemoteName& name, const lake::Table& table) = 0;
};

// None of them sends a request yet.
std::shared_ptr<Remote> MakeRestCatalog(const project::CatalogSettings& settings);
std::shared_ptr<Remote> MakeGlueCatalog(const project::CatalogSettings& settings);
std::shared_ptr<Remote> MakeUnityCatalog(const project::CatalogSettings& settings);

// A project's catalogs, by name in lower case.
struct Remotes {
  struct Entry {
    project::CatalogSettings settings;
    std::shared_ptr<Remote> remote;
  };

  explicit Remotes(const project::Catalogs& catalogs);
  // Null if it is none of them.
  Remote* Find(const std::string& name) const;

  std::map<std::string, Entry> by_name;
};

// These are for the catalogs above.
// A writer that loses a race reads the entry again, so many times in all.
inline constexpr int kMostRaces = 5;
std::string UriOfRoot(const lake::Table& table);
bool IsRootOf(const std::string& uri, const lake::Table& table);
[[noreturn]] void FailForOtherTable(const project::CatalogSettings& catalog, const RemoteName& name,
                                    const std::string& location);
// The type as Hive and Spark spell it, such as array<bigint>.
std::string HiveTypeOf(const schema::DataType& type);
// Has a table outside the warehouse reached with these credentials, if there are any.
void UseVended(const Formats& formats, const std::string& location, storage::Grant grant,
               std::function<storage::Grant()> renew);

}  // namespace silt::catalogs
