#include "table/clone.h"

#include "base/hash.h"
#include "base/ids.h"
#include "base/parallel.h"
#include "lake/properties.h"
#include "storage/path.h"
#include "table/changes.h"

namespace silt::table {
namespace {

// This empty file says that the table has been cloned. It names no clone, since those can be
// renamed and cloned in turn.
std::string CloneMarkerPath(const engine::Warehouse& warehouse, const lake::Snapshot& source) {
  return storage::JoinPath(warehouse.root(),
                           "_silt/cloned/" + HashBytes(source.metadata().id).Hex());
}

// Each file in this folder holds the location of a clone that the warehouse does not list.
std::string OutsideClonesFolder(const engine::Warehouse& warehouse, const lake::Snapshot& source) {
  return CloneMarkerPath(warehouse, source) + ".outside";
}

void NoteShallowClone(const Change& change, const lake::Snapshot& source) {
  const engine::Warehouse& warehouse = change.session().warehouse();
  const std::string& root = change.table()->root();
  storage::Storage& storage = change.table()->storage();
  storage.PutIfAbsent(CloneMarkerPath(warehouse, source), "");
  if (!root.starts_with(warehouse.root() + "/")) {
    storage.PutIfAbsent(
        storage::JoinPath(OutsideClonesFolder(warehouse, source), HashBytes(root).Hex()), root);
  }
}

lake::Metadata ClonedMetadata(const Change& change, const lake::Snapshot& source,
                              const lake::Properties& properties) {
  lake::Metadata metadata = source.metadata();
  metadata.id = change.metadata().id;
  metadata.created_ms = change.metadata().created_ms;
  metadata.name.reset();
  // These name versions of a table's own log.
  for (const char* name :
       {lake::property::kInCommitTimestampsFrom, lake::property::kInCommitTimestampsSince,
        lake::property::kCheckpointsProtectedBefore}) {
    metadata.configuration.erase(name);
    if (const auto own = change.metadata().configuration.find(name);
        own != change.metadata().configuration.end()) {
      metadata.configuration.insert(*own);
    }
  }
  for (const auto& [name, value] : properties) {
    metadata.configuration[name] = value;
  }
  return metadata;
}

// Each copy gets a new name, so that it takes the place of no file that an earlier version has.
std::vector<schema::DataFile> CopyDataFiles(Change& change, const lake::Snapshot& source) {
  std::vector<schema::DataFile> files = source.files();
  std::vector<std::string> copies;
  for (schema::DataFile& file : files) {
    if (file.deletion_vector) {
      file.deletion_vector =
          change.transaction().WriteDeletedRows(source.table()->ReadDeletedRows(file));
    }
    file.path = fmt::format("part-{}.parquet", NewId());
    copies.push_back(change.ReserveSideFile(file.path));
  }
  storage::Storage& storage = change.table()->storage();
  ForEachAtOnce(files.size(), [&](size_t i) {
    // A link would share the source's disk blocks, and so its damage.
    const std::string original = source.table()->Locate(source.files()[i]);
    storage::IsUrl(original) ? storage.Duplicate(original, copies[i])
                             : storage.Storage::Duplicate(original, copies[i]);
  });
  return files;
}

}  // namespace

lake::Operation Clone(Change& change, const lake::SnapshotPtr& source, bool is_shallow,
                      const lake::Properties& properties) {
  const lake::Table& table = *source->table();
  if (table.root() == change.table()->root()) {
    throw Error("a table cannot be cloned onto itself. To go back to a version, use RESTORE.");
  }
  if (!table.can_share_files()) {
    throw Error("{} is no plain Delta table, so it cannot be cloned. Use CREATE TABLE ... AS.",
                table.root());
  }
  RequireFiles(engine::ScanSpec::Of(source));
  const lake::Metadata metadata = ClonedMetadata(change, *source, properties);
  if (change.base()) {
    change.ReplaceAll(change.metadata());
  } else {
    change.transaction().CopyDefinition(*source);
  }
  if (lake::IcebergVersion(metadata) && !lake::IcebergVersion(source->metadata())) {
    throw Error("the source's files are not written for Iceberg. Set {} after the clone is made.",
                lake::property::kIceberg);
  }
  change.transaction().SetMetadata(metadata, &source->metadata());
  std::vector<schema::DataFile> files;
  if (is_shallow) {
    NoteShallowClone(change, *source);
    std::ranges::transform(source->files(), std::back_inserter(files),
                           std::bind_front(&lake::Table::ReferTo, &table));
  } else {
    files = CopyDataFiles(change, *source);
  }
  int64_t bytes = 0;
  for (schema::DataFile& file : files) {
    bytes += file.size_bytes;
    file.data_change = true;
    change.transaction().Add(std::move(file));
  }
  return {"CLONE",
          {{"source", table.root()},
           {"sourceVersion", std::to_string(source->version())},
           {"isShallow", is_shallow ? "true" : "false"}},
          {{"sourceTableSize", bytes},
           {"sourceNumOfFiles", std::ssize(files)},
           {"numCopiedFiles", is_shallow ? 0 : std::ssize(files)},
           {"copiedFilesSize", is_shallow ? 0 : bytes}}};
}

std::vector<schema::DataFile> FilesOfShallowClones(const engine::Warehouse& warehouse,
                                                   const lake::Snapshot& source) {
  std::vector<schema::DataFile> files;
  if (!source.table()->storage().Stat(CloneMarkerPath(warehouse, source))) {
    return files;
  }
  std::vector<lake::TablePtr> tables;
  for (const engine::TableName& name : warehouse.ListTables()) {
    tables.push_back(warehouse.TableNamed(name));
  }
  storage::Storage& storage = source.table()->storage();
  const std::string outside = OutsideClonesFolder(warehouse, source);
  for (const std::string& name : storage.List(outside, "")) {
    if (!name.starts_with('.')) {
      tables.push_back(warehouse.TableAt(storage.ReadAll(storage::JoinPath(outside, name))));
    }
  }
  const std::string folder = source.table()->root() + "/";
  for (const lake::TablePtr& table : tables) {
    const lake::SnapshotPtr latest = table->root() + "/" == folder ? nullptr : table->Latest();
    if (!latest) {
      continue;
    }
    for (const schema::DataFile& file : latest->files()) {
      if (table->Locate(file).starts_with(folder)) {
        files.push_back(table->ReferTo(file));
      }
    }
  }
  return files;
}

}  // namespace silt::table
