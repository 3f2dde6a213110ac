#pragma once

#include <string>
#include <vector>

#include "lake/table.h"

namespace silt::lake {

// The parts of a name such as a.b or a.b.c.
using TableName = std::vector<std::string>;

// Says which table a name stands for. Any thread may call it.
class Catalog {
 public:
  virtual ~Catalog() = default;

  // The table of that name, whatever its letter case, or the place where it would be created.
  virtual TablePtr Load(const TableName& name) = 0;
  // The same for a table that is known only by its root.
  virtual TablePtr LoadAt(const std::string& root) = 0;
  // The names of the tables that exist.
  virtual std::vector<TableName> List() = 0;
  // Those in a schema of another system's catalog, which List leaves out.
  virtual std::vector<TableName> ListOutside(const TableName& /*schema*/) { return {}; }
  // Deletes the table with its files.
  virtual void Drop(const TableName& name) = 0;
};

// A way to keep a table's history in its own folder. Any thread may call it.
class Format {
 public:
  virtual ~Format() = default;

  // The table at this root, which need not exist. The format must outlive it.
  virtual TablePtr Open(const std::string& root) = 0;
  // Whether a folder with these entries may be the root of such a table.
  virtual bool Recognizes(const std::vector<std::string>& entries) const = 0;
};

}  // namespace silt::lake
