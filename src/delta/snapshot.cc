#include "delta/snapshot.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "base/hash.h"
#include "delta/checkpoint.h"
#include "delta/domains.h"
#include "delta/features.h"
#include "delta/table.h"
#include "lake/properties.h"
#include "storage/path.h"

namespace silt::delta {
namespace {

// Reconciles file actions. Files are told apart by where they lie, however a path is spelled.
class FileReplay {
 public:
  explicit FileReplay(const Log& log) : log_(log) {}

  void Apply(const std::vector<schema::DataFile>& removes, std::vector<schema::DataFile> adds) {
    for (const schema::DataFile& file : removes) {
      if (const auto slot = slots_.find(log_.Locate(file)); slot != slots_.end()) {
        auto& live = live_[slot->second];
        if (live && live->DeletionVectorId() == file.DeletionVectorId()) {
          live.reset();
        }
      }
    }
    for (schema::DataFile& file : adds) {
      const auto [slot, is_new] = slots_.try_emplace(log_.Locate(file), live_.size());
      if (is_new) {
        live_.emplace_back();
      }
      live_[slot->second] = std::move(file);
    }
  }

  std::vector<schema::DataFile> Take() {
    std::vector<schema::DataFile> live;
    for (auto& file : live_) {
      if (file) {
        live.push_back(std::move(*file));
      }
    }
    return live;
  }

 private:
  const Log& log_;
  std::unordered_map<std::string, size_t> slots_;
  std::vector<std::optional<schema::DataFile>> live_;
};

}  // namespace

Snapshot::Snapshot(Log log) : log_(std::move(log)), table_(MakeTable(log_)) {}

SnapshotPtr Snapshot::Load(const Log& log, const LogListing& listing, int64_t version) {
  auto snapshot = std::make_shared<Snapshot>(log);
  for (const Checkpoint& checkpoint : std::views::reverse(listing.checkpoints)) {
    if (checkpoint.version <= version) {
      snapshot->ReadCheckpoint(checkpoint);
      break;
    }
  }
  snapshot->ReadCommits(listing, version);
  snapshot->Validate();
  return snapshot;
}

std::shared_ptr<Snapshot> Snapshot::Copy() const {
  auto next = std::make_shared<Snapshot>(log_);
  next->version_ = version_;
  next->found_protocol_ = found_protocol_;
  next->metadata_json_ = metadata_json_;
  next->transactions_ = transactions_;
  next->domains_ = domains_;
  next->checkpoint_ = checkpoint_;
  next->tail_ = tail_;
  const std::scoped_lock lock(mutex_);
  next->earlier_files_ = files_ ? files_ : earlier_files_;
  next->earlier_tail_size_ = files_ ? tail_.size() : earlier_tail_size_;
  return next;
}

SnapshotPtr Snapshot::FromCheckpoint(const std::string& path) const {
  files();
  const auto same = Copy();
  same->checkpoint_ = {version_, {path}};
  same->tail_.clear();
  same->earlier_tail_size_ = 0;
  same->commit_digest_ = commit_digest_;
  same->Validate();
  return same;
}

SnapshotPtr Snapshot::Extend(const Log& log, const Snapshot* base,
                             const std::vector<std::string>& commits) {
  const auto next = base != nullptr ? base->Copy() : std::make_shared<Snapshot>(log);
  for (const std::string& text : commits) {
    next->Append(text, log.PathOf(CommitName(++next->version_)));
  }
  next->commit_digest_ = HashBytes(commits.back()).Hex();
  next->Validate();
  return next;
}

void Snapshot::ReadCheckpoint(const Checkpoint& checkpoint) {
  version_ = checkpoint_.version = checkpoint.version;
  for (const std::string& name : checkpoint.parts) {
    const std::string path = log_.PathOf(name);
    const bool is_json = name.ends_with(".json");
    const auto actions = std::make_shared<Actions>(log_.ReadCheckpointFile(name));
    Apply(*actions);
    if (is_json) {
      tail_.push_back(actions);
    } else {
      checkpoint_.parts.push_back(path);
    }
    for (const std::string& sidecar : actions->sidecars) {
      // A sidecar always lies in this table's own folder, even if the table was moved.
      const std::string sidecar_name = storage::PercentDecode(storage::NameOf(sidecar));
      checkpoint_.parts.push_back(log_.PathOf(storage::JoinPath(kSidecarFolder, sidecar_name)));
    }
  }
}

void Snapshot::ReadCommits(const LogListing& listing, int64_t version) {
  while (version_ < version) {
    const int64_t first = ++version_;
    std::string name = CommitName(first);
    if (const auto last = listing.CompactionNeeded(first, version)) {
      version_ = *last;
      name = CompactionName(first, *last);
    }
    // Read by name: a listing may miss a commit that was made while it ran.
    const std::string path = log_.PathOf(name);
    const auto text = log_.storage().ReadIfPresent(path);
    if (!text) {
      throw Error("the log of {} is damaged: version {} is missing. Restore {} from a backup.",
                  log_.root(), first, path);
    }
    Append(*text, path);
    if (name == CommitName(version)) {
      commit_digest_ = HashBytes(*text).Hex();
    }
  }
  if (commit_digest_.empty()) {
    commit_digest_ = log_.CommitDigest(version);
  }
}

void Snapshot::Append(std::string_view text, const std::string& path) {
  const auto actions = std::make_shared<Actions>(ParseActions(text, path));
  if (path.ends_with(".compacted.json")) {
    // A writer that did not reconcile has left in the adds of files that it also removes.
    std::set<std::pair<std::string, std::string>> removed;
    for (const schema::DataFile& file : actions->removes) {
      removed.emplace(log_.Locate(file), file.DeletionVectorId());
    }
    std::erase_if(actions->adds, [&](const schema::DataFile& file) {
      return removed.contains({log_.Locate(file), file.DeletionVectorId()});
    });
  }
  Apply(*actions);
  tail_.push_back(actions);
}

void Snapshot::Apply(const Actions& actions) {
  if (actions.protocol) {
    found_protocol_ = actions.protocol;
  }
  if (!actions.metadata.is_null()) {
    metadata_json_ = actions.metadata;
  }
  for (const SetTransaction& transaction : actions.transactions) {
    transactions_[transaction.app_id] = transaction;
  }
  for (const DomainMetadata& domain : actions.domains) {
    domains_[domain.domain] = domain;
  }
}

void Snapshot::Validate() {
  if (!found_protocol_ || metadata_json_.is_null()) {
    throw Error("the log of {} is damaged: it has no {} action up to version {}", log_.root(),
                found_protocol_ ? "metaData" : "protocol", version_);
  }
  protocol_ = *found_protocol_;
  try {
    CheckReadable(protocol_);
    metadata_ = MetadataFromJson(metadata_json_);
    CheckReadable(metadata_);
    if (Supports(protocol_, feature::kCatalogManaged) && !log_.arbiter()) {
      throw Error(
          "it is catalogManaged, so only its catalog knows its newest version. Add that to "
          "catalogs in silt.yaml, and name the table as catalog.schema.table.");
    }
    if (const DomainMetadata* clustering = FindDomain(kClusteringDomain)) {
      metadata_.clustering_columns = ClusteringColumnsIn(*clustering, metadata_.schema, mapping());
    }
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", log_.root(), error.what());
  } catch (const Json::exception& error) {
    throw Error("the log of {} is damaged: its metaData is malformed: {}", log_.root(),
                error.what());
  }
}

const DomainMetadata* Snapshot::FindDomain(const std::string& name) const {
  const auto found = domains_.find(name);
  return found == domains_.end() || found->second.removed ? nullptr : &found->second;
}

std::optional<int64_t> Snapshot::TransactionVersion(std::string_view app_id) const {
  const auto found = transactions_.find(app_id);
  return found == transactions_.end() ? std::nullopt : std::optional(found->second.version);
}

const std::vector<schema::DataFile>& Snapshot::files() const {
  const std::scoped_lock lock(mutex_);
  if (files_) {
    return *files_;
  }
  FileReplay replay(log_);
  if (earlier_files_) {
    replay.Apply({}, *earlier_files_);
  } else {
    for (const std::string& path : checkpoint_.parts) {
      replay.Apply({}, log_.codec().Read(path, CheckpointPart::kAdds).adds);
    }
  }
  for (const auto& actions : tail_ | std::views::drop(earlier_tail_size_)) {
    replay.Apply(actions->removes, actions->adds);
  }
  files_ = std::make_shared<std::vector<schema::DataFile>>(replay.Take());
  return *files_;
}

std::vector<schema::DataFile> Snapshot::WithLaterTombstones(
    const std::vector<schema::DataFile>& earlier) const {
  std::map<std::pair<std::string, std::string>, schema::DataFile> found;
  const auto add = [&](const std::vector<schema::DataFile>& removes) {
    for (const schema::DataFile& file : removes) {
      (found[{log_.Locate(file), file.DeletionVectorId()}] = file).stats.clear();
    }
  };
  add(earlier);
  for (const auto& actions : tail_) {
    add(actions->removes);
    for (const schema::DataFile& file : actions->adds) {
      found.erase({log_.Locate(file), file.DeletionVectorId()});
    }
  }
  std::vector<schema::DataFile> tombstones;
  std::ranges::move(std::views::values(found), std::back_inserter(tombstones));
  return tombstones;
}

std::vector<schema::DataFile> Snapshot::ReadTombstones() const {
  std::vector<schema::DataFile> earlier;
  for (const std::string& path : checkpoint_.parts) {
    std::ranges::move(log_.codec().Read(path, CheckpointPart::kRemoves).removes,
                      std::back_inserter(earlier));
  }
  return WithLaterTombstones(earlier);
}

Json Snapshot::FormatDetails() const {
  return {{"format", "delta"},
          {"minReaderVersion", protocol_.min_reader_version},
          {"minWriterVersion", protocol_.min_writer_version},
          {"tableFeatures", SupportedFeatures(protocol_)}};
}

std::map<int64_t, int64_t> Snapshot::CommitTimes(int64_t first) const {
  const bool in_commit = Supports(protocol_, feature::kInCommitTimestamp) &&
                         lake::Flag(metadata_, lake::property::kInCommitTimestamps);
  const int64_t in_commit_from = lake::Number(metadata_, lake::property::kInCommitTimestampsFrom);
  std::map<int64_t, int64_t> times_ms;
  int64_t time_ms = -1;
  for (const auto& [version, file] : log_.StatCommits(first)) {
    if (version > version_) {
      break;
    }
    const auto stated_ms =
        in_commit && version >= in_commit_from
            ? Member<int64_t>(log_.ReadCommit(version).commit_info, "inCommitTimestamp")
            : std::max(file.modified_ms(), time_ms + 1);
    if (!stated_ms) {
      throw Error("the log of {} is damaged: version {} has no inCommitTimestamp", log_.root(),
                  version);
    }
    times_ms[version] = time_ms = *stated_ms;
  }
  return times_ms;
}

std::optional<int64_t> Snapshot::TailStartMillis() const {
  for (const auto& actions : tail_) {
    if (const Json time_ms = Member<Json>(actions->commit_info, "timestamp").value_or(Json());
        time_ms.is_number_integer()) {
      return time_ms.get<int64_t>();
    }
  }
  return std::nullopt;
}

lake::SnapshotPtr Snapshot::CheckpointIfDue() const {
  return IsCheckpointDue(*this) ? WriteCheckpoint(*this, true) : nullptr;
}

lake::SnapshotPtr Snapshot::ForceCheckpoint(bool keeps_tombstones) const {
  const SnapshotPtr written = WriteCheckpoint(*this, keeps_tombstones);
  return written ? written : log_.At(version_);
}

bool Snapshot::ExpireHistory(const std::function<int64_t()>& oldest_needed,
                             const lake::BeforeExpiry& before_expiry) const {
  return CleanLog(*this, oldest_needed, before_expiry);
}

void Snapshot::TruncateHistory() const {
  TruncateLog(*this);
}

CheckpointState Snapshot::State(int64_t oldest_tombstone_ms) const {
  CheckpointState whole{{.protocol = protocol_, .metadata = metadata_json_, .adds = files()},
                        checkpoint_.parts,
                        oldest_tombstone_ms};
  for (const auto& actions : tail_) {
    for (const auto* group : {&actions->adds, &actions->removes}) {
      for (const schema::DataFile& file : *group) {
        whole.touched.emplace(file.path, file.DeletionVectorId());
      }
    }
  }
  Actions& state = whole.actions;
  for (const auto& [id, transaction] : transactions_) {
    state.transactions.push_back(transaction);
  }
  for (const auto& [name, domain] : domains_) {
    if (!domain.removed) {
      state.domains.push_back(domain);
    }
  }
  std::ranges::copy_if(WithLaterTombstones({}), std::back_inserter(state.removes),
                       [&](const auto& file) { return file.timestamp_ms >= oldest_tombstone_ms; });
  for (auto* group : {&state.adds, &state.removes}) {
    for (schema::DataFile& file : *group) {
      file.data_change = false;
    }
  }
  return whole;
}

}  // namespace silt::delta
