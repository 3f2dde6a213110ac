#include "delta/transaction.h"

#include <algorithm>
#include <unordered_set>

#include "base/clock.h"
#include "base/ids.h"
#include "base/strings.h"
#include "base/version.h"
#include "delta/domains.h"
#include "delta/features.h"
#include "delta/table.h"
#include "lake/properties.h"
#include "storage/path.h"

namespace silt::delta {
namespace {

void CheckNames(const schema::Schema& fields) {
  std::set<std::string> seen;
  for (const schema::Field& field : fields) {
    if (!seen.insert(Lower(field.name)).second) {
      throw Error("two columns are named {}. Give one of them another name.", field.name);
    }
    CheckNames(field.type.children);
  }
}

void CheckLayout(const lake::Metadata& metadata) {
  CheckNames(metadata.schema);
  for (const std::string& name : metadata.partition_columns) {
    const schema::Field* column = schema::FindField(metadata.schema, name);
    if (column == nullptr) {
      throw Error("there is no column {} to partition by. {}", name,
                  Suggest(name, schema::FieldNames(metadata.schema)));
    }
    if (column->type.IsNested() || column->type.id == schema::TypeId::kVariant ||
        column->metadata.contains(schema::kIdentityStartKey) ||
        std::ranges::count(metadata.partition_columns, name) > 1) {
      throw Error(
          "cannot partition by {}: name each column once, and no nested, variant or identity one",
          name);
    }
  }
  if (metadata.partition_columns.size() >= metadata.schema.size()) {
    throw Error("a table needs at least one column that it is not partitioned by");
  }
  for (const char* name : {"_change_type", "_commit_version", "_commit_timestamp"}) {
    if (lake::Flag(metadata, lake::property::kChangeDataFeed) &&
        schema::FindField(metadata.schema, name) != nullptr) {
      throw Error(
          "the column name {} is taken by the change data feed. Rename the column, or "
          "switch {} off.",
          name, lake::property::kChangeDataFeed);
    }
  }
}

bool HasInCommitTimes(const Protocol& protocol, const lake::Metadata& metadata) {
  return Supports(protocol, feature::kInCommitTimestamp) &&
         lake::Flag(metadata, lake::property::kInCommitTimestamps);
}

[[noreturn]] void FailAsUnknown(const Log& log, int64_t version, std::string_view cause) {
  throw lake::CommitUnknownError(
      "cannot tell whether version {} of {} was committed: {}. A model finds "
      "out on its next run; for a statement, see DESCRIBE HISTORY.",
      version, log.root(), cause);
}

}  // namespace

Transaction::Transaction(const Log& log, lake::SnapshotPtr base)
    : lake::Transaction(MakeTable(log), std::move(base)),
      log_(log),
      base_(this->base() ? &Snapshot::Of(*this->base()) : nullptr),
      vectors_(log.storage(), log.root()),
      id_(NewId()) {
  if (base_ == nullptr) {
    metadata_ = {.id = NewId(), .created_ms = NowMillis()};
    return;
  }
  metadata_ = base_->metadata();
  protocol_ = base_->protocol();
  highest_row_id_ = HighestRowId(base_->FindDomain(kRowTrackingDomain));
  try {
    CheckWritable(protocol_);
  } catch (const Error& error) {
    throw Error("cannot write to {}: {}", log_.root(), error.what());
  }
}

bool Transaction::has_change_feed() const {
  return Supports(protocol_, feature::kChangeDataFeed) &&
         lake::Flag(metadata_, lake::property::kChangeDataFeed);
}

bool Transaction::supports_deletion_vectors() const {
  return Supports(protocol_, feature::kDeletionVectors);
}

bool Transaction::has_deletion_vectors() const {
  return supports_deletion_vectors() && lake::Flag(metadata_, lake::property::kDeletionVectors);
}

void Transaction::SetMetadata(lake::Metadata metadata, const lake::Metadata* stored) {
  CheckLayout(metadata);
  AssignColumnMapping(metadata, stored);
  NameRowTrackingColumns(metadata);
  Protocol protocol =
      ProtocolFor(metadata, base_ != nullptr ? std::optional(protocol_) : std::nullopt);
  Define(std::move(protocol), std::move(metadata));
}

void Transaction::CopyDefinition(const lake::Snapshot& other) {
  const Snapshot& source = Snapshot::Of(other);
  Define(source.protocol(), source.metadata());
  highest_row_id_ = std::max(highest_row_id_, HighestRowId(source.FindDomain(kRowTrackingDomain)));
}

void Transaction::DropDeletionVectors() {
  SILT_CHECK(!has_deletion_vectors());
  protocol_ = WithoutDeletionVectors(protocol_);
  drops_feature_ = changes_metadata_ = true;
}

// A restore may bring back files from before the feature was dropped.
void Transaction::AllowAddedVectors() {
  const auto has_vector = [](const auto& file) { return file.deletion_vector.has_value(); };
  if (!supports_deletion_vectors() && std::ranges::any_of(changes().adds, has_vector)) {
    lake::Metadata request = metadata_;
    request.configuration[lake::property::kDeletionVectors] = "true";
    protocol_ = ProtocolFor(request, protocol_);
  }
}

bool Transaction::HasBase() const {
  return base_ == nullptr || log_.CommitDigest(base_->version()) == base_->commit_digest();
}

void Transaction::Define(Protocol protocol, lake::Metadata metadata) {
  protocol_ = std::move(protocol);
  metadata_ = std::move(metadata);
  changes_metadata_ =
      base_ == nullptr || MetadataToJson(metadata_) != MetadataToJson(base_->metadata());
  new_clustering_.reset();
  if (Supports(protocol_, feature::kClustering) &&
      (base_ == nullptr || changes_definition() ||
       metadata_.clustering_columns != base_->metadata().clustering_columns)) {
    const DomainMetadata domain = ClusteringDomainOf(metadata_, mapping());
    const DomainMetadata* old = base_ != nullptr ? base_->FindDomain(kClusteringDomain) : nullptr;
    if (old == nullptr || old->configuration != domain.configuration) {
      new_clustering_ = domain;
      changes_metadata_ = true;  // So that a writer that goes by the old columns conflicts.
    }
  }
}

void Transaction::Remove(schema::DataFile file, bool data_change) {
  if (data_change && lake::Flag(base_->metadata(), lake::property::kAppendOnly) &&
      Supports(base_->protocol(), feature::kAppendOnly)) {
    throw Error(
        "{} is append-only, so its rows cannot be changed or deleted. To allow that, set "
        "{} to false.",
        log_.root(), lake::property::kAppendOnly);
  }
  lake::Transaction::Remove(std::move(file), data_change);
}

lake::SnapshotPtr Transaction::Commit(const lake::Operation& operation,
                                      const lake::ReadSet& reads) {
  SILT_CHECK(base_ != nullptr || changes_metadata_);
  vectors_.Finish();
  AllowAddedVectors();
  if (!HasBase()) {
    throw lake::ConflictError("{} was dropped, or its log cleaned, during this write", log_.root());
  }
  std::vector<std::string> commits;
  for (int64_t version = base_ != nullptr ? base_->version() + 1 : 0;; ++version) {
    const std::string text = Serialize(operation, version, !reads && changes().removes.empty());
    commits.push_back(Put(version, text));
    if (commits.back() == text) {
      CheckWasNewest(version);
      return Snapshot::Extend(log_, base_, commits);
    }
    const Actions winner = ParseActions(commits.back(), log_.PathOf(CommitName(version)));
    CheckConflicts(version, winner, reads);
    for (const DomainMetadata& domain : winner.domains) {
      if (domain.domain == kRowTrackingDomain) {
        highest_row_id_ = std::max(highest_row_id_, HighestRowId(&domain));
      }
    }
  }
}

std::string Transaction::Serialize(const lake::Operation& operation, int64_t version,
                                   bool blind_append) {
  Json info = {{"timestamp", NowMillis()},
               {"operation", operation.name},
               {"operationParameters", operation.parameters},
               {"operationMetrics", Json::object()},
               {"isolationLevel", "Serializable"},
               {"isBlindAppend", blind_append},
               {"engineInfo", fmt::format("silt/{}", kVersion)},
               {"txnId", id_}};
  for (const auto& [name, value] : operation.metrics) {
    info["operationMetrics"][name] = std::to_string(value);
  }
  for (Json& parameter : info["operationParameters"]) {
    parameter = Redact(parameter);
  }
  if (base_ != nullptr) {
    info["readVersion"] = base_->version();
  }
  if (HasInCommitTimes(protocol_, metadata_)) {
    StampInCommitTime(version, info);
  }
  if (drops_feature_) {
    metadata_.configuration[lake::property::kCheckpointsProtectedBefore] = std::to_string(version);
  }
  Actions actions{.commit_info = std::move(info),
                  .adds = changes().adds,
                  .removes = changes().removes,
                  .change_files = changes().change_files};
  if (ChangesProtocol() || restates_protocol_) {
    actions.protocol = protocol_;
  }
  if (changes_metadata_) {
    actions.metadata = MetadataToJson(metadata_);
  }
  if (new_clustering_) {
    actions.domains.push_back(*new_clustering_);
  }
  if (Supports(protocol_, feature::kRowTracking) &&
      !lake::Flag(metadata_, lake::property::kRowTrackingSuspended)) {
    TrackRows(version, operation, actions);
  }
  for (const auto& [app_id, app_version] : changes().app_versions) {
    actions.transactions.push_back({app_id, app_version, NowMillis()});
  }
  std::string text;
  actions.ForEachLine([&](const Json& line) { text.append(ToText(line)).append("\n"); });
  return text;
}

void Transaction::TrackRows(int64_t version, const lake::Operation& operation,
                            Actions& actions) const {
  const bool is_enabled = lake::Flag(metadata_, lake::property::kRowTracking);
  if (is_enabled && base_ != nullptr &&
      !lake::Flag(base_->metadata(), lake::property::kRowTracking)) {
    if (version > base_->version() + 1) {
      throw lake::ConflictError("{} was written while its rows were given ids. Try again.",
                                log_.root());
    }
    std::unordered_set<std::string> removed;
    for (const schema::DataFile& file : actions.removes) {
      removed.insert(file.path);
    }
    for (const schema::DataFile& file : base_->files()) {
      if (!file.other_fields.contains("baseRowId") && !removed.contains(file.path)) {
        actions.adds.emplace_back(file).data_change = false;
      }
    }
  }
  int64_t highest = highest_row_id_;
  AssignRowIds(actions, version, operation.name == "RESTORE", highest);
  if (base_ == nullptr || highest > HighestRowId(base_->FindDomain(kRowTrackingDomain))) {
    actions.domains.push_back(RowTrackingDomainOf(highest));
  }
  // Copied rows keep their ids. An updated one gets a new id, and looks like any other new row.
  const bool keeps_ids = !std::ranges::any_of(actions.removes, &schema::DataFile::data_change) ||
                         operation.name == "DELETE";
  if (is_enabled) {
    actions.commit_info["tags"]["delta.rowTracking.preserved"] = keeps_ids ? "true" : "false";
  }
}

void Transaction::StampInCommitTime(int64_t version, Json& commit_info) {
  int64_t time_ms = NowMillis();
  if (base_ != nullptr) {
    const auto file = log_.storage().Stat(log_.PathOf(CommitName(version - 1)));
    const auto previous_ms =
        Member<int64_t>(log_.ReadCommit(version - 1).commit_info, "inCommitTimestamp");
    time_ms = std::max(time_ms, previous_ms.value_or(file ? file->modified_ms() : 0) + 1);
    if (!HasInCommitTimes(base_->protocol(), base_->metadata())) {
      metadata_.configuration[lake::property::kInCommitTimestampsFrom] = std::to_string(version);
      metadata_.configuration[lake::property::kInCommitTimestampsSince] = std::to_string(time_ms);
      changes_metadata_ = true;
    }
  }
  commit_info["timestamp"] = commit_info["inCommitTimestamp"] = time_ms;
}

// Returns the text that stands at `version` afterwards: ours, which txnId makes unique, or another
// writer's. A failed put may have landed, so it is looked for before the next try.
std::string Transaction::Put(int64_t version, const std::string& text) const {
  constexpr int kTries = 3;
  if (log_.arbiter()) {
    return log_.arbiter()->Commit(version, text, MetadataToJson(base_->metadata()));
  }
  const std::string path = log_.PathOf(CommitName(version));
  std::string cause = "another writer's commit vanished";
  bool may_be_unsynced = false;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    try {
      if (log_.storage().PutIfAbsent(path, text)) {
        return text;
      }
    } catch (const storage::StorageError& error) {
      cause = error.what();
      may_be_unsynced = true;
    }
    try {
      if (auto stored = log_.storage().ReadIfPresent(path)) {
        if (may_be_unsynced) {
          log_.storage().Sync(storage::ParentOf(path));
        }
        return *std::move(stored);
      }
    } catch (const storage::StorageError& error) {
      cause = error.what();
    }
  }
  FailAsUnknown(log_, version, cause);
}

// The put also succeeds where a purge has just deleted the commit of that version. It has then
// deleted the base before.
void Transaction::CheckWasNewest(int64_t version) const {
  std::string cause = "its log was cleaned meanwhile";
  try {
    if (HasBase()) {
      return;
    }
  } catch (const storage::StorageError& error) {
    cause = error.what();
  }
  FailAsUnknown(log_, version, cause);
}

void Transaction::CheckConflicts(int64_t version, const Actions& winner,
                                 const lake::ReadSet& reads) const {
  const auto refuse_if = [&](bool conflict, std::string_view what) {
    if (conflict) {
      throw lake::ConflictError(
          "a concurrent writer {} in version {} of {}. Nothing was committed; "
          "try again.",
          what, version, log_.root());
    }
  };
  refuse_if(base_ == nullptr, "created the table");
  refuse_if(winner.protocol.has_value(), "changed the protocol");
  refuse_if(!winner.metadata.is_null(), "changed the schema or properties");
  refuse_if(new_clustering_ &&
                std::ranges::count(winner.domains, kClusteringDomain, &DomainMetadata::domain) > 0,
            "changed the clustering columns");
  for (const auto& [app_id, app_version] : changes().app_versions) {
    refuse_if(std::ranges::count(winner.transactions, app_id, &SetTransaction::app_id) > 0,
              "ran the same model");
  }
  for (const schema::DataFile& added : winner.adds) {
    refuse_if(added.data_change && reads && reads(added), "added rows that this write would read");
  }
  if (winner.removes.empty() || (!reads && changes().removes.empty())) {
    return;
  }
  std::unordered_set<std::string> removed;
  for (const schema::DataFile& file : winner.removes) {
    removed.insert(log_.Locate(file));
  }
  for (const schema::DataFile& file : changes().removes) {
    refuse_if(removed.contains(log_.Locate(file)), "changed a file that this write changes");
  }
  for (const schema::DataFile& file : base_->files()) {
    refuse_if(reads && removed.contains(log_.Locate(file)) && reads(file),
              "changed a file that this write read");
  }
}

}  // namespace silt::delta
