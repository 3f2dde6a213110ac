#pragma once

#include <map>

#include "iceberg/publish/entries.h"
#include "iceberg/publish/manifest_set.h"

namespace silt::iceberg {

// How the files of a table differ between two of its versions.
struct FileChanges {
  struct Change {
    std::optional<schema::DataFile> before;
    std::optional<schema::DataFile> after;
  };

  // From nothing, if there is no `version`. Throws lake::HistoryGoneError.
  static FileChanges Since(std::optional<int64_t> version, const lake::Snapshot& latest);

  // Makes the manifests, which describe the earlier version, describe the later. Throws Unreadable
  // if they turn out not to.
  void ApplyTo(ManifestSet& manifests, const lake::Table& table, const EntryMaker& maker,
               int format_version, const std::string& deletes_folder) const;

  std::map<std::string, Change> by_location;
  bool changes_rows = false;
  // Whether another program has committed. Its VACUUM knows nothing of the published files.
  bool has_foreign_commit = false;
};

}  // namespace silt::iceberg
