#pragma once

#include <functional>
#include <list>

#include "iceberg/manifest.h"

namespace silt::iceberg {

// The manifests of a snapshot in the making. It starts from those of its parent, reads one only
// when it must, and writes only those that have changed.
class ManifestSet {
 public:
  ManifestSet(storage::Storage& storage, std::string folder, const ManifestLayout& layout,
              std::vector<Manifest> inherited);

  // Visits the live entries of data files or of delete files, newest first.
  void Visit(bool of_deletes, const std::function<void(const Entry&)>& visit);
  // Takes out those that `is_gone`, and returns their number. It stops looking once it has `most`.
  int64_t Remove(bool of_deletes, const std::function<bool(const Entry&)>& is_gone,
                 int64_t most = INT64_MAX);
  // They are all of data files, or all of delete files.
  void Add(std::vector<Entry> entries);
  // Merges small ones, and writes.
  std::vector<Manifest> Finish();

  // The snapshot's summary of what was added and removed, by the specification's names.
  const std::map<std::string, int64_t>& counts() const { return counts_; }

 private:
  struct Group {
    bool has_deletes = false;
    std::optional<Manifest> stored;  // Nothing once it differs from that.
    std::optional<std::vector<Entry>> entries;

    int64_t CountLive() const;
  };

  std::vector<Entry>& EntriesOf(Group& group);
  void Count(const Entry& entry);
  void MergeTier(bool of_deletes, int64_t least, int64_t limit);

  storage::Storage& storage_;
  std::string folder_;
  const ManifestLayout& layout_;
  std::list<Group> groups_;  // Newest first.
  std::map<std::string, int64_t> counts_;
};

}  // namespace silt::iceberg
