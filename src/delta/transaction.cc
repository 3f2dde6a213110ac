#include "delta/transaction.h"

#include <algorithm>
#include <unordered_set>

#include "base/clock.h"
#include "base/ids.h"
#include "base/strings.h"
#include "base/version.h"
#include "delta/features.h"
#include "delta/properties.h"
#include "storage/path.h"

namespace silt::delta {
namespace {

void CheckNames(const Schema& fields) {
  std::set<std::string> seen;
  for (const Field& field : fields) {
    if (!seen.insert(Lower(field.name)).second) {
      throw Error("two columns are named {}. Give one of them another name.", field.name);
    }
    CheckNames(field.type.children);
  }
}

void CheckLayout(const Metadata& metadata) {
  CheckNames(metadata.schema);
  for (const std::string& name : metadata.partition_columns) {
    const Field* column = FindField(metadata.schema, name);
    if (column == nullptr) {
      throw Error("there is no column {} to partition by. {}", name,
                  Suggest(name, FieldNames(metadata.schema)));
    }
    if (column->type.IsNested() || std::ranges::count(metadata.partition_columns, name) > 1) {
      throw Error("cannot partition by {}: name each column once, and no nested one", name);
    }
  }
  if (metadata.partition_columns.size() >= metadata.schema.size()) {
    throw Error("a table needs at least one column that it is not partitioned by");
  }
  for (const char* name : {"_change_type", "_commit_version", "_commit_timestamp"}) {
    if (Flag(metadata, property::kChangeDataFeed) && FindField(metadata.schema, name) != nullptr) {
      throw Error(
          "the column name {} is taken by the change data feed. Rename the column, or "
          "switch {} off.",
          name, property::kChangeDataFeed);
    }
  }
}

bool HasInCommitTimes(const Protocol& protocol, const Metadata& metadata) {
  return Supports(protocol, feature::kInCommitTimestamp) &&
         Flag(metadata, property::kInCommitTimestamps);
}

}  // namespace

Transaction::Transaction(Log log, SnapshotPtr base)
    : log_(std::move(log)), base_(std::move(base)), id_(NewId()) {
  if (!base_) {
    metadata_ = {.id = NewId(), .created_ms = NowMillis()};
    return;
  }
  metadata_ = base_->metadata();
  protocol_ = base_->protocol();
  try {
    CheckWritable(protocol_, metadata_);
  } catch (const Error& error) {
    throw Error("cannot write to {}: {}", log_.root(), error.what());
  }
}

bool Transaction::empty() const {
  return actions_.adds.empty() && actions_.removes.empty() && actions_.transactions.empty() &&
         actions_.metadata.is_null() && !actions_.protocol;
}

void Transaction::SetMetadata(Metadata metadata) {
  SetMetadata(std::move(metadata), base_ ? &base_->metadata() : nullptr);
}

void Transaction::SetMetadata(Metadata metadata, const Metadata* stored) {
  CheckLayout(metadata);
  AssignColumnMapping(metadata, stored);
  protocol_ = ProtocolFor(metadata, base_ ? std::optional(protocol_) : std::nullopt);
  metadata_ = std::move(metadata);
  if (!base_ || protocol_ != base_->protocol()) {
    actions_.protocol = protocol_;
  }
  actions_.metadata = MetadataToJson(metadata_);
  if (base_ && actions_.metadata == MetadataToJson(base_->metadata())) {
    actions_.metadata = nullptr;
  }
}

void Transaction::Remove(FileAction file, bool data_change) {
  if (data_change && Flag(base_->metadata(), property::kAppendOnly) &&
      Supports(base_->protocol(), feature::kAppendOnly)) {
    throw Error(
        "{} is append-only, so its rows cannot be changed or deleted. To allow that, set "
        "{} to false.",
        log_.root(), property::kAppendOnly);
  }
  file.data_change = data_change;
  file.timestamp_ms = NowMillis();
  actions_.removes.push_back(std::move(file));
}

void Transaction::AddChangeFile(FileAction file) {
  file.data_change = false;
  file.stats.clear();
  actions_.change_files.push_back(std::move(file));
}

void Transaction::SetAppVersion(std::string app_id, int64_t version) {
  actions_.transactions = {{std::move(app_id), version, NowMillis()}};
}

SnapshotPtr Transaction::Commit(const Operation& operation, const ReadSet& reads) {
  SILT_CHECK(base_ || actions_.protocol);
  if (base_ && log_.CommitDigest(base_->version()) != base_->commit_digest()) {
    throw ConflictError("{} was dropped, or its log cleaned, during this write", log_.root());
  }
  std::vector<std::string> commits;
  for (int64_t version = base_ ? base_->version() + 1 : 0;; ++version) {
    const std::string text = Serialize(operation, version, !reads && actions_.removes.empty());
    commits.push_back(Put(version, text));
    if (commits.back() == text) {
      return Snapshot::Extend(log_, base_, commits);
    }
    CheckConflicts(version, ParseActions(commits.back(), log_.PathOf(CommitName(version))), reads);
  }
}

std::string Transaction::Serialize(const Operation& operation, int64_t version, bool blind_append) {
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
  if (base_) {
    info["readVersion"] = base_->version();
  }
  if (HasInCommitTimes(protocol_, metadata_)) {
    StampInCommitTime(version, info);
  }
  actions_.commit_info = std::move(info);
  std::string text;
  actions_.ForEachLine([&](const Json& line) { text.append(ToText(line)).append("\n"); });
  return text;
}

void Transaction::StampInCommitTime(int64_t version, Json& commit_info) {
  int64_t time_ms = NowMillis();
  if (base_) {
    const auto file = log_.storage().Stat(log_.PathOf(CommitName(version - 1)));
    const auto previous_ms =
        Member<int64_t>(log_.ReadCommit(version - 1).commit_info, "inCommitTimestamp");
    time_ms = std::max(time_ms, previous_ms.value_or(file ? file->modified_ms() : 0) + 1);
    if (!HasInCommitTimes(base_->protocol(), base_->metadata())) {
      metadata_.configuration[property::kInCommitTimestampsFrom] = std::to_string(version);
      metadata_.configuration[property::kInCommitTimestampsSince] = std::to_string(time_ms);
      actions_.metadata = MetadataToJson(metadata_);
    }
  }
  commit_info["timestamp"] = commit_info["inCommitTimestamp"] = time_ms;
}

// Returns the text that stands at `version` afterwards: ours, which txnId makes unique, or another
// writer's. A failed put may have landed, so it is looked for before the next try.
std::string Transaction::Put(int64_t version, const std::string& text) const {
  constexpr int kTries = 3;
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
  throw CommitUnknownError(
      "cannot tell whether version {} of {} was committed: {}. A model finds "
      "out on its next run; for a statement, see DESCRIBE HISTORY.",
      version, log_.root(), cause);
}

void Transaction::CheckConflicts(int64_t version, const Actions& winner,
                                 const ReadSet& reads) const {
  const auto refuse_if = [&](bool conflict, std::string_view what) {
    if (conflict) {
      throw ConflictError(
          "a concurrent writer {} in version {} of {}. Nothing was committed; "
          "try again.",
          what, version, log_.root());
    }
  };
  refuse_if(!base_, "created the table");
  refuse_if(winner.protocol.has_value(), "changed the protocol");
  refuse_if(!winner.metadata.is_null(), "changed the schema or properties");
  for (const SetTransaction& ours : actions_.transactions) {
    refuse_if(std::ranges::count(winner.transactions, ours.app_id, &SetTransaction::app_id) > 0,
              "ran the same model");
  }
  for (const FileAction& added : winner.adds) {
    refuse_if(added.data_change && reads && reads(added), "added rows that this write would read");
  }
  if (winner.removes.empty() || (!reads && actions_.removes.empty())) {
    return;
  }
  std::unordered_set<std::string> removed;
  for (const FileAction& file : winner.removes) {
    removed.insert(log_.Locate(file));
  }
  for (const FileAction& file : actions_.removes) {
    refuse_if(removed.contains(log_.Locate(file)), "changed a file that this write changes");
  }
  for (const FileAction& file : base_->files()) {
    refuse_if(reads && removed.contains(log_.Locate(file)) && reads(file),
              "changed a file that this write read");
  }
}

}  // namespace silt::delta
