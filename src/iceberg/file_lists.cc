#include "iceberg/file_lists.h"

#include <set>

#include "base/parallel.h"
#include "iceberg/data_files.h"

namespace silt::iceberg {
namespace {

std::set<std::string> PathsOf(const std::vector<Manifest>& manifests) {
  std::set<std::string> paths;
  std::ranges::transform(manifests, std::inserter(paths, paths.end()), &Manifest::path);
  return paths;
}

// Those of the first that the second lacks, or has with other deletes.
std::vector<schema::DataFile> OnlyIn(std::vector<schema::DataFile> files,
                                     const std::vector<schema::DataFile>& others) {
  std::set<std::pair<std::string, std::string>> shared;
  for (const schema::DataFile& file : others) {
    shared.emplace(file.path, file.DeletionVectorId());
  }
  std::erase_if(files, [&](const schema::DataFile& file) {
    return shared.contains({file.path, file.DeletionVectorId()});
  });
  return files;
}

}  // namespace

std::vector<Manifest> FileLists::ManifestsOf(const TableState& state,
                                             const SnapshotRecord& snapshot) {
  std::vector<Manifest> manifests =
      snapshot.manifest_list.empty()
          ? std::vector<Manifest>()
          : ReadManifestList(storage_, state.Locate(snapshot.manifest_list));
  for (const std::string& path : snapshot.manifests) {
    manifests.push_back({{{"manifest_path", path}}});
  }
  const std::scoped_lock lock(mutex_);
  most_manifests_ = std::max(most_manifests_, manifests.size());
  if (known_.size() > (2 * most_manifests_) + 64) {
    const std::set<std::string> paths = PathsOf(manifests);
    std::erase_if(known_, [&](const auto& each) { return !paths.contains(each.first); });
  }
  return manifests;
}

std::vector<FileLists::ListedPtr> FileLists::EntriesOf(const TableState& state,
                                                       const std::vector<Manifest>& manifests) {
  std::vector<std::vector<ListedPtr>> lists(manifests.size());
  std::vector<size_t> unknown;
  for (size_t i = 0; i < manifests.size(); ++i) {
    const std::scoped_lock lock(mutex_);
    const auto found = known_.find(manifests[i].path());
    found == known_.end() ? unknown.push_back(i) : static_cast<void>(lists[i] = found->second);
  }
  ForEachAtOnce(unknown.size(), [&](size_t place) {
    const Manifest& manifest = manifests[unknown[place]];
    std::vector<ListedPtr>& list = lists[unknown[place]];
    for (Entry& entry : ReadManifest(storage_, state.Locate(manifest.path()), manifest)) {
      if (entry.is_live()) {
        schema::DataFile file =
            entry.content == Entry::Content::kData ? DataFileOf(state, entry) : schema::DataFile();
        list.push_back(std::make_shared<Listed>(std::move(entry), std::move(file)));
      }
    }
    const std::scoped_lock lock(mutex_);
    known_[manifest.path()] = list;
  });
  std::vector<ListedPtr> entries;
  for (const std::vector<ListedPtr>& list : std::views::reverse(lists)) {
    entries.insert(entries.end(), list.begin(), list.end());
  }
  return entries;
}

std::vector<schema::DataFile> FileLists::WithDeletes(const TableState& state,
                                                     const std::vector<ListedPtr>& entries) {
  DeleteIndex index(state);
  for (const ListedPtr& listed : entries) {
    if (listed->entry.content != Entry::Content::kData) {
      index.Add({listed, &listed->entry});
    }
  }
  std::vector<schema::DataFile> files;
  for (const ListedPtr& listed : entries) {
    if (listed->entry.content == Entry::Content::kData) {
      deletes_.Attach(listed->entry, index.For(listed->entry), files.emplace_back(listed->file));
    }
  }
  return files;
}

std::vector<schema::DataFile> FileLists::FilesOf(const TableState& state,
                                                 const SnapshotRecord& snapshot) {
  return WithDeletes(state, EntriesOf(state, ManifestsOf(state, snapshot)));
}

void FileLists::FindChanges(const TableState& state, const SnapshotRecord& snapshot,
                            lake::Commit& commit) try {
  const SnapshotRecord* parent = state.FindSnapshot(snapshot.parent_id);
  std::vector<Manifest> after = ManifestsOf(state, snapshot);
  if (parent == nullptr && snapshot.parent_id) {
    // Without its parent, only an append tells all that it has done.
    if (snapshot.operation() != "append") {
      throw lake::HistoryGoneError("the snapshot before {} has expired.", snapshot.id);
    }
    std::vector<ListedPtr> entries = EntriesOf(state, after);
    std::erase_if(entries, [&](const ListedPtr& listed) {
      return listed->entry.status != Entry::Status::kAdded ||
             listed->entry.snapshot_id != snapshot.id;
    });
    commit.adds = WithDeletes(state, entries);
    return;
  }
  std::vector<Manifest> before =
      parent != nullptr ? ManifestsOf(state, *parent) : std::vector<Manifest>();
  // The files of a manifest that both have are unchanged, unless the deletes differ.
  const std::set<std::string> old_paths = PathsOf(before);
  const std::set<std::string> new_paths = PathsOf(after);
  const auto is_shared = [&](const Manifest& manifest) {
    return old_paths.contains(manifest.path()) && new_paths.contains(manifest.path());
  };
  const auto changes_deletes = [&](const Manifest& each) {
    return each.has_deletes() && !is_shared(each);
  };
  if (std::ranges::none_of(before, changes_deletes) &&
      std::ranges::none_of(after, changes_deletes)) {
    for (std::vector<Manifest>* manifests : {&before, &after}) {
      std::erase_if(*manifests,
                    [&](const Manifest& each) { return !each.has_deletes() && is_shared(each); });
    }
  }
  const std::vector<schema::DataFile> old_files = WithDeletes(state, EntriesOf(state, before));
  const std::vector<schema::DataFile> new_files = WithDeletes(state, EntriesOf(state, after));
  commit.adds = OnlyIn(new_files, old_files);
  commit.removes = OnlyIn(old_files, new_files);
  for (std::vector<schema::DataFile>* files : {&commit.adds, &commit.removes}) {
    for (schema::DataFile& file : *files) {
      file.data_change = parent == nullptr || snapshot.operation() != "replace";
    }
  }
} catch (const storage::NotFoundError& error) {
  throw lake::HistoryGoneError("the snapshot {} or its parent has expired: {}.", snapshot.id,
                               error.what());
}

}  // namespace silt::iceberg
