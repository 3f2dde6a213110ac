#pragma once

#include "catalogs/remote.h"

namespace silt::catalogs {

// Keeps the entries of models' tables current in the catalogs that are to have them. A note in each
// table's folder says what they were last told, which spares the requests while that holds. Any
// thread may call it.
class Registrar {
 public:
  explicit Registrar(const Remotes& remotes);

  bool has_catalogs() const { return !catalogs_.empty(); }
  // Of their settings. It is empty if there are none.
  std::string Digest() const;

  bool IsRegistered(const lake::Table& table, int64_t version) const;
  // One that fails does not keep the others from being told.
  void Register(const lake::TableName& model, const lake::Snapshot& snapshot) const;
  // Returns the names of the catalogs that had the table.
  std::vector<std::string> Unregister(const lake::TableName& model, const lake::Table& table) const;

 private:
  std::vector<const Remotes::Entry*> catalogs_;
};

}  // namespace silt::catalogs
