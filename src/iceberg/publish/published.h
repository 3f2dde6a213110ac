#pragma once

#include <optional>
#include <string>

#include "iceberg/format.h"

namespace silt::iceberg {

// Each file that silt writes into the metadata folder has this prefix, is numbered, or lies in this
// folder. A catalog may keep others there.
inline constexpr std::string_view kOwnFilePrefix = "silt-";
inline constexpr const char* kDeletesFolder = "deletes";

// The newest metadata that silt has published of a table.
class Published {
 public:
  explicit Published(const lake::Table& table);

  const std::string& folder() const { return folder_; }
  // Null if there is none, or if it is damaged.
  const Json& metadata() const { return metadata_; }
  std::string location() const { return LocationOfNumber(number_); }
  // The table's version that it shows, if the table has that in its history and has not been moved.
  std::optional<int64_t> ShownVersion() const;
  // Throws if the folder holds an Iceberg table that another program has made.
  void CheckIsOwn() const;
  // The numbered files that its log has given up.
  std::vector<std::string> OutdatedFiles() const;

  // All that silt has written into the folder, but for the hint.
  std::vector<std::string> ListOwnFiles() const;

  // Makes `next` the present metadata. Returns false if another writer was first.
  bool Advance(Json next);
  // Whether the hint leads straight to it. Some readers look no further.
  bool IsHinted() const;
  void WriteHint() const;

 private:
  std::string LocationOfNumber(int64_t number) const;
  std::vector<int64_t> ListNumbers() const;

  const lake::Table& table_;
  std::string folder_;
  std::vector<int64_t> numbers_;
  int64_t number_ = 0;
  Json metadata_;
};

// Takes the first so many snapshots out of the metadata.
void DropOldestSnapshots(Json& metadata, size_t count);

}  // namespace silt::iceberg
