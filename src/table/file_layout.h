#pragma once

#include <string>
#include <vector>

#include "engine/session.h"
#include "lake/transaction.h"

namespace silt::table {

// What a table's data files or change-data files hold, as its schema and properties ask.
class FileLayout {
 public:
  FileLayout(const lake::Transaction& transaction, bool is_change_data);

  // `query`, which gives the table's columns, in the shape that `spec` describes.
  std::string Arrange(const std::string& query, const std::vector<std::string>& sort_by) const;

  engine::WriteSpec spec;

 private:
  schema::Schema partition_columns_;
};

}  // namespace silt::table
