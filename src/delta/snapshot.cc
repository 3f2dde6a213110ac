#include "delta/snapshot.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "base/hash.h"
#include "delta/features.h"
#include "storage/path.h"

namespace silt::delta {
namespace {

// Reconciles file actions. Files are told apart by where they lie, however a path is spelled.
class FileReplay {
 public:
  explicit FileReplay(const Log& log) : log_(log) {}

  void Add(FileAction file) {
    std::string location = log_.Locate(file);
    if (!tombstones_.empty()) {
      tombstones_.erase({location, file.DeletionVectorId()});
    }
    const auto [slot, is_new] = slots_.try_emplace(std::move(location), live_.size());
    if (is_new) {
      live_.emplace_back();
    }
    live_[slot->second] = std::move(file);
  }

  void Remove(FileAction file) {
    std::pair key(log_.Locate(file), file.DeletionVectorId());
    if (const auto slot = slots_.find(key.first); slot != slots_.end()) {
      auto& live = live_[slot->second];
      if (live && live->DeletionVectorId() == key.second) {
        live.reset();
      }
    }
    file.stats.clear();
    tombstones_[std::move(key)] = std::move(file);
  }

  void Apply(std::vector<FileAction> removes, std::vector<FileAction> adds) {
    for (FileAction& file : removes) {
      Remove(std::move(file));
    }
    for (FileAction& file : adds) {
      Add(std::move(file));
    }
  }

  void MoveInto(std::vector<FileAction>& live, std::vector<FileAction>& tombstones) {
    for (auto& file : live_) {
      if (file) {
        live.push_back(std::move(*file));
      }
    }
    for (auto& [key, file] : tombstones_) {
      tombstones.push_back(std::move(file));
    }
  }

 private:
  const Log& log_;
  std::unordered_map<std::string, size_t> slots_;
  std::vector<std::optional<FileAction>> live_;
  std::map<std::pair<std::string, std::string>, FileAction> tombstones_;
};

}  // namespace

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

SnapshotPtr Snapshot::Extend(const Log& log, const SnapshotPtr& base,
                             const std::vector<std::string>& commits) {
  auto next = std::make_shared<Snapshot>(log);
  if (base) {
    next->version_ = base->version_;
    next->found_protocol_ = base->found_protocol_;
    next->metadata_json_ = base->metadata_json_;
    next->transactions_ = base->transactions_;
    next->domains_ = base->domains_;
    next->checkpoint_ = base->checkpoint_;
    const std::scoped_lock lock(base->mutex_);
    next->earlier_files_ = base->files_ ? base->files_ : base->earlier_files_;
    if (!base->files_) {
      next->tail_ = base->tail_;
    }
  }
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
    const auto actions =
        std::make_shared<Actions>(is_json ? ParseActions(log_.storage().ReadAll(path), path)
                                          : log_.codec().Read(path, CheckpointPart::kTable));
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
    for (const FileAction& file : actions->removes) {
      removed.emplace(log_.Locate(file), file.DeletionVectorId());
    }
    std::erase_if(actions->adds, [&](const FileAction& file) {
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
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", log_.root(), error.what());
  } catch (const Json::exception& error) {
    throw Error("the log of {} is damaged: its metaData is malformed: {}", log_.root(),
                error.what());
  }
}

std::optional<int64_t> Snapshot::TransactionVersion(std::string_view app_id) const {
  const auto found = transactions_.find(app_id);
  return found == transactions_.end() ? std::nullopt : std::optional(found->second.version);
}

const Snapshot::FileSet& Snapshot::Files() const {
  const std::scoped_lock lock(mutex_);
  if (files_) {
    return *files_;
  }
  FileReplay replay(log_);
  if (earlier_files_) {
    replay.Apply(earlier_files_->tombstones, earlier_files_->live);
  } else {
    for (const std::string& path : checkpoint_.parts) {
      Actions actions = log_.codec().Read(path, CheckpointPart::kFiles);
      replay.Apply(std::move(actions.removes), std::move(actions.adds));
    }
  }
  for (const auto& actions : tail_) {
    replay.Apply(actions->removes, actions->adds);
  }
  auto files = std::make_shared<FileSet>();
  replay.MoveInto(files->live, files->tombstones);
  files_ = std::move(files);
  return *files_;
}

Actions Snapshot::State(int64_t oldest_tombstone_ms) const {
  Actions state{.protocol = protocol_, .metadata = metadata_json_, .adds = files()};
  for (const auto& [id, transaction] : transactions_) {
    state.transactions.push_back(transaction);
  }
  for (const auto& [name, domain] : domains_) {
    if (!domain.removed) {
      state.domains.push_back(domain);
    }
  }
  std::ranges::copy_if(tombstones(), std::back_inserter(state.removes),
                       [&](const auto& file) { return file.timestamp_ms >= oldest_tombstone_ms; });
  for (auto* group : {&state.adds, &state.removes}) {
    for (FileAction& file : *group) {
      file.data_change = false;
    }
  }
  return state;
}

}  // namespace silt::delta
