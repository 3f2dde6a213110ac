#include "iceberg/publish/file_changes.h"

#include <set>

#include "base/unreadable.h"

namespace silt::iceberg {
namespace {

// A reader opens each of a data file's delete files, so they become one when it has so many.
constexpr int kMostDeleteFiles = 8;

bool IsOwnCommit(const lake::Commit& commit) {
  return commit.info.is_object() && commit.info.value("engineInfo", Json()).is_string() &&
         commit.info["engineInfo"].get<std::string>().starts_with("silt/");
}

// Those of `rows` that the file had not lost before, if it has got none back.
std::optional<schema::RowSet> LostSince(const lake::Table& table, const schema::DataFile& before,
                                        schema::RowSet rows) {
  try {
    const int64_t count = rows.size();
    rows -= table.ReadDeletedRows(before);
    return rows.size() + before.deleted_rows() == count ? std::optional(std::move(rows))
                                                        : std::nullopt;
  } catch (const storage::NotFoundError&) {
    return std::nullopt;
  }
}

}  // namespace

FileChanges FileChanges::Since(std::optional<int64_t> version, const lake::Snapshot& latest) {
  const lake::Table& table = *latest.table();
  FileChanges changes{.changes_rows = !version};
  lake::Commit commit;
  for (int64_t next = version.value_or(latest.version()) + 1; next <= latest.version(); ++next) {
    commit = table.ReadCommit(next);
    changes.changes_rows = changes.changes_rows || commit.ChangesData();
    changes.has_foreign_commit = changes.has_foreign_commit || !IsOwnCommit(commit);
  }
  // Other commits may add a file again that the table has.
  if (version != latest.version() - 1 || changes.has_foreign_commit || commit.metadata) {
    commit.removes = version ? table.At(*version)->files() : std::vector<schema::DataFile>();
    commit.adds = latest.files();
  }
  for (schema::DataFile& file : commit.removes) {
    Change& change = changes.by_location[table.Locate(file)];
    change.before = std::move(file);
  }
  for (schema::DataFile& file : commit.adds) {
    Change& change = changes.by_location[table.Locate(file)];
    change.after = std::move(file);
  }
  std::erase_if(changes.by_location, [](const auto& each) {
    const auto& [before, after] = each.second;
    return before && after && before->DeletionVectorId() == after->DeletionVectorId();
  });
  return changes;
}

void FileChanges::ApplyTo(ManifestSet& manifests, const lake::Table& table, const EntryMaker& maker,
                          int format_version, const std::string& deletes_folder) const {
  std::map<std::string, int> delete_file_counts;
  if (std::ranges::any_of(by_location, [](const auto& each) {
        return each.second.before && each.second.before->deletion_vector;
      })) {
    manifests.Visit(
        true, [&](const Entry& entry) { ++delete_file_counts[entry.referenced.value_or("")]; });
  }
  std::set<std::string> removed;
  std::set<std::string> with_outdated_deletes;
  std::vector<Entry> added;
  std::vector<EntryMaker::Loss> losses;
  for (const auto& [location, change] : by_location) {
    const std::string path = UriOf(location);
    schema::RowSet rows = change.after ? table.ReadDeletedRows(*change.after) : schema::RowSet();
    if (!change.after) {
      removed.insert(path);
    } else if (!change.before) {
      added.push_back(maker.DataEntry(*change.after));
    }
    if (change.before && change.before->deletion_vector) {
      const bool may_add_file =
          format_version == 2 && change.after && delete_file_counts[path] < kMostDeleteFiles;
      if (auto further = may_add_file ? LostSince(table, *change.before, rows) : std::nullopt) {
        rows = *std::move(further);
      } else {
        with_outdated_deletes.insert(path);
      }
    }
    if (change.after && !rows.empty()) {
      losses.push_back({&*change.after, std::move(rows)});
    }
  }
  const auto is_removed = [&](const Entry& entry) { return removed.contains(entry.path); };
  if (manifests.Remove(false, is_removed, std::ssize(removed)) != std::ssize(removed)) {
    throw Unreadable("the manifests lack a file that the table had");
  }
  manifests.Remove(
      true,
      [&](const Entry& entry) {
        return with_outdated_deletes.contains(entry.referenced.value_or(""));
      },
      with_outdated_deletes.empty() ? 0 : INT64_MAX);
  manifests.Add(std::move(added));
  manifests.Add(format_version == 2 ? maker.WritePositionDeletes(deletes_folder, losses)
                                    : maker.WriteVectors(deletes_folder, losses));
}

}  // namespace silt::iceberg
