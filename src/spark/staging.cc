#include "spark/staging.h"

#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/strings.h"
#include "lake/table.h"
#include "schema/statistics.h"
#include "storage/path.h"
#include "table/evolution.h"
#include "table/garbage.h"

namespace silt::spark {
namespace {

std::string UriOf(const std::string& path) {
  return (storage::IsUrl(path) ? "" : "file:") +
         storage::PercentEncode(HadoopPath(path), "-_./=:@");
}

}  // namespace

std::string HadoopPath(const std::string& path) {
  return path.starts_with("s3://") ? "s3a" + path.substr(2) : path;
}

Staging::~Staging() {
  try {
    for (const std::string& folder : folders_) {
      session_.storage().RemoveFolder(folder);
    }
  } catch (const Error& error) {
    Warn(fmt::format("{} VACUUM takes what is left.", error.what()));
  }
}

lake::TablePtr Staging::Reserve() {
  return session_.warehouse().TableAt(
      folders_.emplace_back(storage::JoinPath(target_->root(), table::kStagingPrefix + NewId())));
}

lake::TablePtr Staging::Create(lake::Metadata metadata, std::vector<schema::DataFile> files) {
  metadata.id = NewId();
  metadata.created_ms = NowMillis();
  const lake::TablePtr table = Reserve();
  const auto transaction = table->Begin(nullptr);
  transaction->SetMetadata(std::move(metadata), nullptr);
  for (schema::DataFile& file : files) {
    transaction->Add(std::move(file));
  }
  transaction->Commit({.name = "CREATE TABLE"}, nullptr);
  return table;
}

lake::TablePtr Staging::Like(table::Change& change) {
  lake::Metadata metadata = change.metadata();
  std::erase_if(metadata.configuration, [](const auto& property) {
    return property.first.find("nCommitTimestamp") != std::string::npos ||
           property.first.starts_with("delta.autoOptimize") ||
           Lower(property.first).find("rowtracking") != std::string::npos;
  });
  return Create(std::move(metadata), {});
}

lake::TablePtr Staging::Empty(const schema::Schema& columns) {
  return Create({.schema = columns}, {});
}

bool Staging::CanMirror(const engine::ScanSpec& scan) {
  const auto is_plain = [&](const engine::ScanFile& file) {
    return !file.only_rows && !file.without_rows && file.stand_in.empty() &&
           file.action->partition_values.size() == scan.partition_columns.size();
  };
  const auto is_mapped = [](const schema::Field& column) {
    return column.metadata.contains(schema::kIdKey);
  };
  return scan.table->can_share_files() && !scan.has_foreign_types &&
         std::ranges::all_of(scan.files, is_plain) &&
         (scan.mapping == schema::ColumnMapping::kNone ||
          std::ranges::all_of(scan.schema, is_mapped));
}

lake::TablePtr Staging::Mirror(const engine::ScanSpec& scan) {
  std::vector<schema::DataFile> files;
  for (const engine::ScanFile& each : scan.files) {
    schema::DataFile& file = files.emplace_back(*each.action);
    file.path = UriOf(scan.table->Locate(file));
    file.other_fields = nullptr;
    if (const auto location = scan.table->LocateDeletedRows(file)) {
      file.deletion_vector->storage_type = "p";
      file.deletion_vector->path_or_inline = UriOf(*location);
    }
  }
  lake::Metadata metadata{.schema = scan.schema, .partition_columns = scan.partition_columns};
  if (scan.mapping != schema::ColumnMapping::kNone) {
    metadata.configuration["delta.columnMapping.mode"] =
        scan.mapping == schema::ColumnMapping::kName ? "name" : "id";
  }
  for (const char* feature : {"deletionVectors", "typeWidening"}) {
    metadata.configuration[std::string("delta.feature.") + feature] = "supported";
  }
  return Create(std::move(metadata), std::move(files));
}

lake::TablePtr Staging::Fill(const std::string& query) {
  const lake::TablePtr table = Reserve();
  table::Change change(session_, table);
  change.ReplaceAll({.schema = table::Storable(session_.Describe(query))});
  change.Append({.inserted = {query}});
  change.Commit({.name = "WRITE"});
  return table;
}

int64_t Staging::Adopt(table::Change& change, const lake::TablePtr& staged,
                       std::optional<int64_t> updated) {
  const std::string folder(storage::NameOf(staged->root()));
  int64_t rows = 0;
  std::set<std::string> written;
  const int64_t last = staged->LatestVersion().value_or(-1);
  for (int64_t version = 0; version <= last; ++version) {
    lake::Commit commit = staged->ReadCommit(version);
    if (!commit.removes.empty() || !std::ranges::all_of(commit.adds, [](const auto& file) {
          return schema::LiveRowCount(file).has_value();
        })) {
      throw Error(
          "Spark has compacted its files or left out their statistics. Switch that off in its "
          "settings.");
    }
    for (schema::DataFile& file : commit.adds) {
      file.path = storage::JoinPath(folder, file.path);
      std::string path = change.ReserveSideFile(storage::PercentDecode(file.path));
      for (; path.size() >= target_->root().size(); path = storage::ParentOf(path)) {
        written.insert(path);
      }
    }
    rows += change.Adopt(std::move(commit.adds),
                         version == updated ? table::kPostimage : table::kInsert);
  }
  for (const std::string& path : written) {
    staged->storage().Sync(path);
  }
  if (!written.empty()) {
    std::ranges::replace(folders_, staged->root(), staged->log_folder());
  }
  return rows;
}

}  // namespace silt::spark
