// Makes the next metadata of a published table from the last one and what the table has done since.

#include <set>

#include "base/clock.h"
#include "base/ids.h"
#include "base/unreadable.h"
#include "iceberg/publish/file_changes.h"
#include "iceberg/publish/published.h"
#include "lake/properties.h"
#include "storage/path.h"

namespace silt::iceberg {
namespace {

// Each commit writes all of them out again.
constexpr size_t kKeptSnapshots = 100;

enum class Evolution : uint8_t { kSameTypes, kPromotion, kIllegal };

Evolution EvolutionOf(const schema::Schema& before, const schema::Schema& after) {
  using schema::TypeId;
  Evolution worst = Evolution::kSameTypes;
  for (const schema::Field& field : after) {
    const auto old = std::ranges::find(before, IdOf(field), IdOf);
    if (old == before.end()) {
      continue;
    }
    const schema::DataType& from = old->type;
    const schema::DataType& to = field.type;
    if (from.IsNested() || to.IsNested()) {
      worst = std::max(
          worst, from.id == to.id ? EvolutionOf(from.children, to.children) : Evolution::kIllegal);
    } else if (PrimitiveTypeName(from) != PrimitiveTypeName(to)) {
      const bool is_promotion =
          schema::IsWidening(from, to) && (to.IsInteger() || from.IsFloating() ||
                                           (from.id == TypeId::kDecimal && from.scale == to.scale));
      worst = std::max(worst, is_promotion ? Evolution::kPromotion : Evolution::kIllegal);
    }
  }
  return worst;
}

int64_t SummaryNumber(const Json& snapshot, const char* name) {
  return std::strtoll(snapshot.at("summary").value(name, "0").c_str(), nullptr, 10);
}

class Publication {
 public:
  Publication(engine::Database& database, const lake::SnapshotPtr& snapshot,
              const Published& published)
      : storage_(database.storage()),
        snapshot_(*snapshot),
        published_(published),
        maker_(database, snapshot),
        layout_{.format_version = lake::IcebergVersion(snapshot->metadata()).value_or(2),
                .snapshot_id = static_cast<int64_t>(RandomBits() >> 1U),
                .spec_fields = maker_.SpecFields(),
                .partition_types = maker_.PartitionTypes()} {}

  // Null if it cannot go on from the published version.
  Json FromPublished(int64_t version) try {
    next_ = published_.metadata();
    Evolution evolution = Evolution::kSameTypes;
    for (const Json& old : next_.at("schemas")) {
      const Evolution each = EvolutionOf(ReadFields(old.at("fields"), {}), maker_.fields());
      const bool counts =
          each == Evolution::kIllegal || old.at("schema-id") == next_.at("current-schema-id");
      evolution = std::max(evolution, counts ? each : evolution);
    }
    if (evolution == Evolution::kIllegal || next_.at("format-version") != layout_.format_version ||
        next_.at("partition-specs").at(0).at("fields") != layout_.spec_fields) {
      return {};
    }
    Define();
    const FileChanges changes = FileChanges::Since(version, snapshot_);
    std::vector<Manifest> manifests;
    if (!next_.at("snapshots").empty() &&
        (!changes.by_location.empty() || changes.has_foreign_commit)) {
      manifests =
          ReadManifestList(storage_, LocationOf(next_["snapshots"].back().at("manifest-list")));
    }
    if (changes.has_foreign_commit) {
      RequireFilesOf(manifests);
    }
    // Not every reader knows that old bounds may be of the narrower type.
    if (evolution == Evolution::kPromotion) {
      FileChanges all = FileChanges::Since(std::nullopt, snapshot_);
      all.changes_rows = changes.changes_rows;
      AddSnapshot(all, {});
    } else if (!changes.by_location.empty()) {
      AddSnapshot(changes, std::move(manifests));
    }
    return std::move(next_);
  } catch (const storage::NotFoundError&) {
    return {};
  } catch (const lake::HistoryGoneError&) {
    return {};
  } catch (const Unreadable&) {
    return {};
  } catch (const Json::exception&) {
    return {};
  }

  // With no history. Its numbers go on from the last, so that a reader cannot take it for that.
  Json FromNothing() {
    const Json last = published_.metadata().is_null() ? Json::object() : published_.metadata();
    const std::string& id = snapshot_.metadata().id;
    next_ = {
        {"format-version", layout_.format_version},
        {"table-uuid", id.size() == NewId().size() ? id : NewId()},
        {"location", UriOf(snapshot_.table()->root())},
        {"last-sequence-number", last.value("last-sequence-number", int64_t{0})},
        {"schemas", Json::array()},
        {"partition-specs", Json::array({{{"spec-id", 0}, {"fields", layout_.spec_fields}}})},
        {"default-spec-id", 0},
        {"last-partition-id", kFirstPartitionFieldId - 1 + std::ssize(layout_.partition_types)},
        {"sort-orders", Json::array({{{"order-id", 0}, {"fields", Json::array()}}})},
        {"default-sort-order-id", 0},
        {"snapshots", Json::array()},
        {"snapshot-log", Json::array()}};
    if (layout_.format_version >= 3) {
      next_["next-row-id"] = last.value("next-row-id", int64_t{0});
    }
    Define();
    AddSnapshot(FileChanges::Since(std::nullopt, snapshot_), {});
    return std::move(next_);
  }

 private:
  void Define() {
    const Json fields = FieldsToJson(maker_.fields());
    Json& schemas = next_["schemas"];
    const auto known =
        std::ranges::find(schemas, fields, [](const Json& each) { return each.at("fields"); });
    layout_.schema =
        known != schemas.end()
            ? *known
            : schemas.emplace_back(
                  Json{{"type", "struct"}, {"schema-id", schemas.size()}, {"fields", fields}});
    next_["current-schema-id"] = layout_.schema["schema-id"];
    next_["last-column-id"] =
        std::max(next_.value("last-column-id", int64_t{0}), HighestId(maker_.fields()));
    next_["properties"] = {
        {lake::kPublishedVersionProperty, std::to_string(snapshot_.version())},
        {lake::kPublishedCommitProperty, snapshot_.commit_digest()},
        // For the files of other writers, which have no ids.
        {"schema.name-mapping.default",
         ToText(NameMappingOf(maker_.fields(), snapshot_.mapping()))},
        // The files are the Delta table's, so no engine may delete any as garbage.
        {"gc.enabled", "false"},
        // For a catalog that writes metadata files of its own.
        {"write.metadata.delete-after-commit.enabled", "true"}};
    SetIfPresent(next_["properties"], "comment", snapshot_.metadata().description);
  }

  void RequireFilesOf(const std::vector<Manifest>& manifests) const {
    for (const Manifest& manifest : manifests) {
      for (const Entry& entry : ReadManifest(storage_, LocationOf(manifest.path()), manifest)) {
        if (manifest.has_deletes() && entry.is_live()) {
          storage_.Open(LocationOf(entry.path));
        }
      }
    }
  }

  Json SummaryOf(const FileChanges& changes, std::map<std::string, int64_t> counts,
                 const std::vector<Manifest>& manifests, int64_t earlier_bytes) const {
    const bool adds = counts.contains("added-data-files");
    const bool removes = counts.contains("deleted-data-files") ||
                         counts.contains("removed-delete-files") ||
                         counts.contains("added-delete-files");
    Json summary = {{"operation", !changes.changes_rows                             ? "replace"
                                  : !removes && !replaces_manifests_                ? "append"
                                  : adds || counts.contains("removed-delete-files") ? "overwrite"
                                                                                    : "delete"},
                    {"engine-name", "silt"},
                    {lake::kPublishedVersionProperty, std::to_string(snapshot_.version())}};
    counts["total-files-size"] =
        earlier_bytes + counts["added-files-size"] - counts["removed-files-size"];
    for (const char* name : {"total-data-files", "total-delete-files", "total-records",
                             "total-position-deletes", "total-equality-deletes"}) {
      counts[name] = 0;
    }
    for (const Manifest& manifest : manifests) {
      counts[manifest.has_deletes() ? "total-delete-files" : "total-data-files"] +=
          manifest.CountLive("files");
      counts[manifest.has_deletes() ? "total-position-deletes" : "total-records"] +=
          manifest.CountLive("rows");
    }
    for (const auto& [name, count] : counts) {
      summary[name] = std::to_string(count);
    }
    return summary;
  }

  // Version 3 numbers all rows. Those of a manifest's new files take theirs from it.
  void NumberRows(std::vector<Manifest>& manifests, Json& snapshot) {
    const int64_t first = next_.at("next-row-id");
    int64_t next = first;
    for (Manifest& manifest : manifests) {
      if (!manifest.has_deletes() && !manifest.record.contains("first_row_id")) {
        manifest.record["first_row_id"] = next;
        next += manifest.record.at("added_rows_count").get<int64_t>();
      }
    }
    snapshot.update({{"first-row-id", first}, {"added-rows", next - first}});
    next_["next-row-id"] = next;
  }

  void AddSnapshot(const FileChanges& changes, std::vector<Manifest> inherited) {
    const Json parent = next_["snapshots"].empty() ? Json::object() : next_["snapshots"].back();
    const int64_t earlier_bytes = inherited.empty() ? 0 : SummaryNumber(parent, "total-files-size");
    replaces_manifests_ =
        inherited.empty() && !parent.empty() && SummaryNumber(parent, "total-data-files") > 0;
    layout_.sequence = next_.at("last-sequence-number").get<int64_t>() + 1;
    ManifestSet set(storage_, published_.folder(), layout_, std::move(inherited));
    changes.ApplyTo(set, *snapshot_.table(), maker_, layout_.format_version,
                    storage::JoinPath(published_.folder(), kDeletesFolder));
    std::vector<Manifest> manifests = set.Finish();
    const std::string list = storage::JoinPath(
        published_.folder(), fmt::format("{}snap-{}.avro", kOwnFilePrefix, layout_.snapshot_id));
    const int64_t time_ms = std::max(NowMillis(), parent.value("timestamp-ms", int64_t{0}) + 1);
    Json snapshot = {{"snapshot-id", layout_.snapshot_id},
                     {"sequence-number", layout_.sequence},
                     {"timestamp-ms", time_ms},
                     {"manifest-list", UriOf(list)},
                     {"schema-id", layout_.schema["schema-id"]},
                     {"summary", SummaryOf(changes, set.counts(), manifests, earlier_bytes)}};
    SetIfPresent(snapshot, "parent-snapshot-id", Member<int64_t>(parent, "snapshot-id"));
    if (layout_.format_version >= 3) {
      NumberRows(manifests, snapshot);
    }
    WriteManifestList(storage_, list, layout_, manifests);
    next_["snapshots"].push_back(std::move(snapshot));
    next_["snapshot-log"].push_back(
        {{"timestamp-ms", time_ms}, {"snapshot-id", layout_.snapshot_id}});
    next_["last-sequence-number"] = layout_.sequence;
    next_["current-snapshot-id"] = layout_.snapshot_id;
    next_["refs"] = {{"main", {{"snapshot-id", layout_.snapshot_id}, {"type", "branch"}}}};
  }

  storage::Storage& storage_;
  const lake::Snapshot& snapshot_;
  const Published& published_;
  EntryMaker maker_;
  ManifestLayout layout_;
  Json next_;
  bool replaces_manifests_ = false;
};

// Takes out the oldest snapshot if there are too many, and returns the manifests and the list that
// only it had. Its delete files are left to VACUUM, as its data files are.
std::vector<std::string> ExpireSurplus(storage::Storage& storage, Json& metadata) {
  const Json& snapshots = metadata["snapshots"];
  std::vector<std::string> unused;
  if (snapshots.size() <= kKeptSnapshots) {
    return unused;
  }
  try {
    std::set<std::string> paths = {snapshots[0]["manifest-list"].get<std::string>()};
    for (const Manifest& manifest :
         ReadManifestList(storage, LocationOf(snapshots[0]["manifest-list"]))) {
      paths.insert(manifest.path());
    }
    for (const Manifest& manifest :
         ReadManifestList(storage, LocationOf(snapshots[1]["manifest-list"]))) {
      paths.erase(manifest.path());
    }
    std::ranges::transform(paths, std::back_inserter(unused), LocationOf);
  } catch (const Error&) {
    unused.clear();  // VACUUM takes what is left.
  }
  DropOldestSnapshots(metadata, 1);
  return unused;
}

}  // namespace
}  // namespace silt::iceberg

namespace silt::lake {

void CheckFitsIceberg(const Metadata& metadata, schema::ColumnMapping mapping) {
  for (const schema::Field& column : schema::WithFieldIds(metadata.schema, mapping)) {
    if (column.type.Contains(schema::TypeId::kVariant) && IcebergVersion(metadata) < 3) {
      throw Error(
          "the column {} is a VARIANT, which Iceberg has only from version 3 on. Set iceberg to "
          "v3, or CAST the column to JSON.",
          column.name);
    }
  }
}

bool CanIcebergEvolve(const schema::Schema& before, const schema::Schema& after) {
  return iceberg::EvolutionOf(before, after) != iceberg::Evolution::kIllegal;
}

std::vector<std::string> PublishAsIceberg(engine::Database& database, const SnapshotPtr& snapshot) {
  CheckFitsIceberg(snapshot->metadata(), snapshot->mapping());
  const Table& table = *snapshot->table();
  while (true) {
    iceberg::Published published(table);
    published.CheckIsOwn();
    const auto shown = published.ShownVersion();
    if (shown >= snapshot->version()) {
      if (!published.IsHinted()) {
        published.WriteHint();
      }
      return {};
    }
    // The table may have been dropped, or made again, meanwhile.
    if (!shown && table.CommitDigest(snapshot->version()) != snapshot->commit_digest()) {
      return {};
    }
    iceberg::Publication publication(database, snapshot, published);
    Json next = shown ? publication.FromPublished(*shown) : Json();
    if (next.is_null()) {
      next = publication.FromNothing();
    }
    std::vector<std::string> unused = iceberg::ExpireSurplus(table.storage(), next);
    if (published.Advance(std::move(next))) {
      std::ranges::move(published.OutdatedFiles(), std::back_inserter(unused));
      return unused;
    }
  }
}

std::vector<std::string> RepublishAsIceberg(engine::Database& database, const Table& table) {
  while (true) {
    iceberg::Published published(table);
    published.CheckIsOwn();
    // A writer that has made any of these and not finished loses to the next line, and starts over.
    std::vector<std::string> earlier = published.ListOwnFiles();
    const SnapshotPtr latest = table.Latest();
    if (published.Advance(iceberg::Publication(database, latest, published).FromNothing())) {
      return earlier;
    }
  }
}

}  // namespace silt::lake
