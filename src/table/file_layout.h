#pragma once

#include <string>
#include <vector>

#include "delta/transaction.h"
#include "engine/engine.h"

namespace silt::table {

// What a table's data files or change-data files hold, as its schema and properties ask.
class FileLayout {
 public:
  FileLayout(const delta::Transaction& transaction, bool is_change_data);

  // `query`, which gives the table's columns, in the shape that `spec` describes.
  std::string Arrange(const std::string& query, const std::vector<std::string>& sort_by) const;

  engine::WriteSpec spec;

 private:
  delta::Schema partition_columns_;
};

}  // namespace silt::table
