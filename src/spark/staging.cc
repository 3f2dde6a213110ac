#include "spark/staging.h"

#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "delta/deletion_vector.h"
#include "delta/statistics.h"
#include "storage/path.h"
#include "table/evolution.h"
#include "table/vacuum.h"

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
      engine_.storage().RemoveFolder(folder);
    }
  } catch (const Error& error) {
    Warn(fmt::format("{} VACUUM takes what is left.", error.what()));
  }
}

delta::Log Staging::Reserve() {
  return {
      target_.storage(), target_.codec(),
      folders_.emplace_back(storage::JoinPath(target_.root(), table::kStagingPrefix + NewId()))};
}

delta::Log Staging::Begin(delta::Metadata metadata, const delta::Protocol& protocol,
                          std::vector<delta::FileAction> files) {
  metadata.id = NewId();
  metadata.created_ms = NowMillis();
  const delta::Actions actions{
      .protocol = protocol, .metadata = delta::MetadataToJson(metadata), .adds = std::move(files)};
  std::string text;
  actions.ForEachLine([&](const Json& line) { text.append(ToText(line)).append("\n"); });
  const delta::Log log = Reserve();
  log.storage().WriteNew(log.PathOf(delta::CommitName(0)), text);
  return log;
}

delta::Log Staging::Like(table::Change& change) {
  delta::Metadata metadata = change.metadata();
  std::erase_if(metadata.configuration, [](const auto& property) {
    return property.first.find("nCommitTimestamp") != std::string::npos ||
           property.first.starts_with("delta.autoOptimize");
  });
  return Begin(std::move(metadata), change.transaction().protocol(), {});
}

delta::Log Staging::Empty(const delta::Schema& columns) {
  const delta::Log log = Reserve();
  delta::Transaction transaction(log, nullptr);
  transaction.SetMetadata({.id = NewId(), .schema = columns});
  transaction.Commit({.name = "CREATE TABLE"}, nullptr);
  return log;
}

bool Staging::CanMirror(const engine::ScanSpec& scan) {
  const auto is_plain = [&](const engine::ScanFile& file) {
    return !file.only_rows && !file.without_rows && file.stand_in.empty() &&
           file.action->partition_values.size() == scan.partition_columns.size();
  };
  const auto is_mapped = [](const delta::Field& column) {
    return column.metadata.contains("delta.columnMapping.id");
  };
  return !scan.has_foreign_types && std::ranges::all_of(scan.files, is_plain) &&
         (scan.mapping == delta::ColumnMapping::kNone ||
          std::ranges::all_of(scan.schema, is_mapped));
}

delta::Log Staging::Mirror(const engine::ScanSpec& scan) {
  std::vector<delta::FileAction> files;
  for (const engine::ScanFile& each : scan.files) {
    delta::FileAction& file = files.emplace_back(*each.action);
    file.path = UriOf(scan.log.Locate(file));
    file.other_fields = nullptr;
    if (const auto location = file.deletion_vector ? delta::DeletionVectorLocation(
                                                         scan.log.root(), *file.deletion_vector)
                                                   : std::nullopt) {
      file.deletion_vector->storage_type = "p";
      file.deletion_vector->path_or_inline = UriOf(*location);
    }
  }
  delta::Metadata metadata{.schema = scan.schema, .partition_columns = scan.partition_columns};
  if (scan.mapping != delta::ColumnMapping::kNone) {
    metadata.configuration["delta.columnMapping.mode"] =
        scan.mapping == delta::ColumnMapping::kName ? "name" : "id";
  }
  const delta::Features features = {"columnMapping", "deletionVectors", "timestampNtz",
                                    "typeWidening"};
  return Begin(std::move(metadata), {3, 7, features, features}, std::move(files));
}

delta::Log Staging::Fill(const std::string& query) {
  const delta::Log log = Reserve();
  table::Change change(engine_, log);
  change.ReplaceAll({.schema = table::Storable(engine_.Describe(query))});
  change.Append({.inserted = {query}});
  change.Commit({.name = "WRITE"});
  return log;
}

int64_t Staging::Adopt(table::Change& change, const delta::Log& staged,
                       std::optional<int64_t> updated) {
  const std::string folder(storage::NameOf(staged.root()));
  int64_t rows = 0;
  std::set<std::string> written;
  for (const int64_t version : staged.ListAll().commits) {
    delta::Actions commit = staged.ReadCommit(version);
    if (!commit.removes.empty() || !std::ranges::all_of(commit.adds, [](const auto& file) {
          return delta::LiveRowCount(file).has_value();
        })) {
      throw Error(
          "Spark has compacted its files or left out their statistics. Switch that off in its "
          "settings.");
    }
    for (delta::FileAction& file : commit.adds) {
      file.path = storage::JoinPath(folder, file.path);
      std::string path = change.ReserveSideFile(storage::PercentDecode(file.path));
      for (; path.size() >= target_.root().size(); path = storage::ParentOf(path)) {
        written.insert(path);
      }
    }
    rows += change.Adopt(std::move(commit.adds),
                         version == updated ? table::kPostimage : table::kInsert);
  }
  for (const std::string& path : written) {
    staged.storage().Sync(path);
  }
  if (!written.empty()) {
    std::ranges::replace(folders_, staged.root(),
                         storage::JoinPath(staged.root(), delta::kLogFolder));
  }
  return rows;
}

}  // namespace silt::spark
