#pragma once

#include <optional>
#include <string>

#include "base/ids.h"
#include "delta/actions.h"
#include "schema/row_set.h"
#include "storage/storage.h"

namespace silt::delta {

// Where the vector is stored, or nothing if it stands in the log itself.
std::optional<std::string> DeletionVectorLocation(const std::string& table_root,
                                                  const schema::DeletionVector& vector);

// The rows of `file` that are deleted. Throws if the vector is missing or fails a check.
schema::RowSet ReadDeletedRows(storage::Storage& storage, const std::string& table_root,
                               const schema::DataFile& file);

// Writes the deletion vectors of one commit to one file.
class DeletionVectorWriter {
 public:
  DeletionVectorWriter(storage::Storage& storage, std::string table_root);

  // The result may be committed once Finish has returned.
  schema::DeletionVector Add(const schema::RowSet& rows);
  void Finish();

 private:
  storage::Storage& storage_;
  std::string table_root_;
  std::string encoded_uuid_;
  std::unique_ptr<storage::WritableFile> file_;
  int64_t size_bytes_ = 0;
};

}  // namespace silt::delta
