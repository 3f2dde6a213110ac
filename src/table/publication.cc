#include "table/publication.h"

#include "base/log.h"
#include "iceberg/format.h"
#include "lake/properties.h"
#include "table/rebuild.h"

namespace silt::table {
namespace {

bool IsPublic(engine::Session& session, const lake::Table& table) {
  return session.database().warehouse().publishes && !IsStaged(table);
}

void Announce(engine::Session& session, const lake::Snapshot& snapshot) {
  if (const auto& announce = session.database().warehouse().announce) {
    announce(snapshot);
  }
}

}  // namespace

bool NeedsFilesForIceberg(const lake::Transaction& transaction) {
  const lake::Snapshot& base = *transaction.base();
  return transaction.changes_definition() && lake::IcebergVersion(transaction.metadata()) &&
         (!lake::IcebergVersion(base.metadata()) || base.mapping() != transaction.mapping() ||
          !lake::CanIcebergEvolve(
              schema::WithFieldIds(base.schema(), base.mapping()),
              schema::WithFieldIds(transaction.metadata().schema, transaction.mapping())));
}

void Publish(engine::Session& session, const lake::SnapshotPtr& snapshot, bool was_iceberg) {
  const lake::Table& table = *snapshot->table();
  if (!IsPublic(session, table)) {
    return;
  }
  const bool is_iceberg = lake::IcebergVersion(snapshot->metadata()).has_value();
  const std::vector<std::string> expired =
      is_iceberg ? lake::PublishAsIceberg(session.database(), snapshot)
                 : std::vector<std::string>();
  // Until a catalog has been told, it may point to what has expired.
  Announce(session, *snapshot);
  for (const std::string& path : expired) {
    table.storage().Remove(path);
  }
  if (was_iceberg && !is_iceberg) {
    lake::RemoveIcebergMetadata(table);
  }
}

void PublishCommit(engine::Session& session, const lake::SnapshotPtr& base,
                   const lake::SnapshotPtr& result) {
  try {
    Publish(session, result, base && lake::IcebergVersion(base->metadata()));
  } catch (const std::exception& error) {
    Warn(fmt::format("the commit stands, but {} could not be published: {}",
                     result->table()->root(), error.what()));
  }
}

std::vector<std::string> ExpirePublished(engine::Session& session, const lake::SnapshotPtr& latest,
                                         const std::vector<std::string>& garbage, bool is_dry_run) {
  if (!lake::IcebergVersion(latest->metadata()) || !IsPublic(session, *latest->table())) {
    return {};
  }
  if (!is_dry_run) {
    lake::PublishAsIceberg(session.database(), latest);
  }
  std::vector<std::string> unused = lake::ExpireIceberg(*latest->table(), garbage, is_dry_run);
  if (!is_dry_run) {
    Announce(session, *latest);
  }
  return unused;
}

std::vector<std::string> PublishWithoutHistory(engine::Session& session,
                                               const lake::SnapshotPtr& latest) {
  if (!lake::IcebergVersion(latest->metadata())) {
    return {};
  }
  std::vector<std::string> earlier = lake::RepublishAsIceberg(session.database(), *latest->table());
  Announce(session, *latest);
  return earlier;
}

}  // namespace silt::table
