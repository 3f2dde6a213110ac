#pragma once

#include <string>
#include <vector>

#include "engine/session.h"
#include "lake/transaction.h"

namespace silt::table {

// What a table's data files or change-data files hold, as its schema and properties ask.
class FileLayout {
 public:
  enum class Rows : uint8_t {
    kNew,
    kCopied,  // They come from a scan that ScanRowTracking has extended.
    kChanges,
  };

  FileLayout(const lake::Transaction& transaction, Rows rows);

  // `query`, which gives the table's columns, in the shape that `spec` describes.
  std::string Arrange(const std::string& query, const std::vector<std::string>& sort_by) const;

  engine::WriteSpec spec;

 private:
  std::vector<std::string> values_;  // SQL for each of the stored columns.
  schema::Schema partition_columns_;
};

}  // namespace silt::table
