#include "delta/log.h"

#include <algorithm>
#include <ranges>

#include "base/hash.h"
#include "delta/snapshot.h"
#include "storage/path.h"

namespace silt::delta {

Log::Log(storage::Storage& storage, CheckpointCodec& codec, std::string root, std::string folder)
    : storage_(&storage),
      codec_(&codec),
      root_(std::move(root)),
      folder_(folder.empty() ? storage::JoinPath(root_, kLogFolder) : std::move(folder)) {}

Log Log::ManagedBy(std::shared_ptr<lake::Arbiter> catalog) const {
  Log managed = *this;
  managed.arbiter_ = std::make_shared<ManagedCommits>(*storage_, folder_, std::move(catalog));
  return managed;
}

std::string Log::PathOf(std::string_view log_file) const {
  const auto version = arbiter_ ? VersionOf(log_file) : std::nullopt;
  const auto staged =
      version && log_file == CommitName(*version) ? arbiter_->StagedName(*version) : std::nullopt;
  return storage::JoinPath(folder_, staged ? *staged : log_file);
}

LogListing Log::Ratified(LogListing listing) const {
  if (arbiter_) {
    arbiter_->Ratify(listing);
  }
  return listing;
}

std::string Log::Locate(const schema::DataFile& file) const {
  const std::string path = storage::PercentDecode(file.path);
  const bool plain = !path.starts_with('/') && path.find(":/") == std::string::npos &&
                     path.find("./") == std::string::npos;
  return plain ? storage::JoinPath(root_, path) : storage::Resolve(root_, path);
}

LogListing Log::ListAll() const {
  return Ratified(LogListing::Of(storage_->List(PathOf(""), "")));
}

Json Log::ReadHint() const {
  const Json hint = Json::parse(storage_->ReadIfPresent(PathOf(kLastCheckpointName)).value_or(""),
                                nullptr, false);
  const auto is_absurd = [](const Json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX / 2;
  };
  const bool is_sound = hint.is_object() && hint.value("version", Json()).is_number_unsigned() &&
                        std::none_of(hint.begin(), hint.end(), is_absurd);
  return is_sound ? hint : Json::object();
}

// Asks for each name in turn. Nothing unless that reaches what a listing has shown, without a gap.
std::optional<LogListing> Log::ProbeTail(int64_t checkpoint) const {
  constexpr int64_t kLongLog = 200;
  constexpr int64_t kLongestGap = 10;
  const auto exists = [&](const std::string& name) {
    return storage_->Stat(PathOf(name)).has_value();
  };
  // An object store lists from a name on, which takes one request.
  if (*listed_ < kLongLog || storage::IsUrl(root_) || arbiter_ ||
      !exists(CheckpointName(checkpoint))) {
    return std::nullopt;
  }
  LogListing tail{.checkpoints = {{checkpoint, {CheckpointName(checkpoint)}}}};
  // Those up to the listed one are not asked for again. Reading them shows if one is gone.
  int64_t next = std::max<int64_t>(checkpoint, *listed_);
  const int64_t first = next;
  while (exists(CommitName(next))) {
    ++next;
  }
  for (int64_t later = next + 1; later <= next + kLongestGap; ++later) {
    if (next == first || exists(CommitName(later))) {
      return std::nullopt;
    }
  }
  for (int64_t version = checkpoint; version < next; ++version) {
    tail.commits.insert(tail.commits.end(), version);
  }
  return tail;
}

LogListing Log::ListTail() const {
  const auto hinted = Member<int64_t>(ReadHint(), "version");
  std::optional<LogListing> tail = hinted ? ProbeTail(*hinted) : std::nullopt;
  if (!tail && hinted) {
    tail = Ratified(LogListing::Of(storage_->List(PathOf(""), VersionPrefix(*hinted))));
  }
  if (!tail || tail->checkpoints.empty()) {
    tail = ListAll();
  }
  const bool is_plain = tail->compactions.empty() && tail->checkpoints.size() == 1;
  *listed_ = is_plain ? tail->LatestVersion().value_or(0) : 0;
  return *std::move(tail);
}

std::map<int64_t, storage::FileInfo> Log::StatCommits(int64_t first) const {
  std::map<int64_t, storage::FileInfo> commits;
  const auto wants = [&](std::string_view name, bool is_folder) {
    const int64_t version = VersionOf(name).value_or(-1);
    return !is_folder && version >= first && name == CommitName(version);
  };
  const auto visit = [&](std::string_view name, const storage::FileInfo& info) {
    commits[VersionOf(name).value_or(0)] = info;
  };
  storage_->Walk(folder_, {.wants = wants, .visit = visit, .from = VersionPrefix(first)});
  if (arbiter_) {
    const int64_t latest = ListTail().LatestVersion().value_or(0);
    commits.erase(commits.upper_bound(latest), commits.end());
    for (int64_t version = latest; version >= first && !commits.contains(version); --version) {
      const auto staged = storage_->Stat(PathOf(CommitName(version)));
      if (!staged) {
        break;
      }
      commits[version] = *staged;
    }
  }
  return commits;
}

std::vector<std::string> Log::FilesOfVersions(int64_t first, int64_t last) const {
  const LogListing listing = ListAll();
  int64_t start = 0;
  for (const Checkpoint& checkpoint : listing.checkpoints) {
    start = checkpoint.version <= first ? checkpoint.version : start;
  }
  const auto is_wanted = [&](int64_t version) { return version >= start && version <= last; };
  const bool has_sidecars = storage_->Stat(PathOf(kSidecarFolder)).has_value();
  std::set<std::string> names;
  for (const Checkpoint& checkpoint : listing.checkpoints) {
    for (const std::string& part :
         is_wanted(checkpoint.version) ? checkpoint.parts : std::vector<std::string>()) {
      names.insert(part);
      for (const std::string& sidecar :
           (has_sidecars ? ReadCheckpointFile(part) : Actions()).sidecars) {
        names.insert(
            storage::JoinPath(kSidecarFolder, storage::PercentDecode(storage::NameOf(sidecar))));
      }
    }
  }
  for (const int64_t version : listing.commits | std::views::filter(is_wanted)) {
    names.insert(CommitName(version));
  }
  for (const auto& [from, ends] : listing.compactions) {
    for (const int64_t to : ends | std::views::filter(is_wanted)) {
      names.insert(CompactionName(from, to));
    }
  }
  return {names.begin(), names.end()};
}

SnapshotPtr Log::Latest() const {
  const LogListing tail = ListTail();
  const auto latest = tail.LatestVersion();
  return latest ? Snapshot::Load(*this, tail, *latest) : nullptr;
}

SnapshotPtr Log::At(int64_t version) const {
  LogListing listing = ListTail();
  if (!listing.commits.contains(0) &&
      (listing.checkpoints.empty() || version < listing.checkpoints.front().version)) {
    listing = ListAll();
  }
  const auto latest = listing.LatestVersion();
  if (!latest) {
    throw Error("{} is no Delta table: it has no commit in {}", root_, kLogFolder);
  }
  if (version < 0 || version > *latest) {
    throw Error("{} has no version {}: its newest is {}", root_, version, *latest);
  }
  const bool starts_at_zero = listing.commits.contains(0) || listing.compactions.contains(0);
  if (!starts_at_zero && !listing.checkpoints.empty() &&
      version < listing.checkpoints.front().version) {
    throw lake::HistoryGoneError(
        "version {} of {} was cleaned out of its log. The oldest left is {}.", version, root_,
        listing.checkpoints.front().version);
  }
  return Snapshot::Load(*this, listing, version);
}

Actions Log::ReadCommit(int64_t version) const {
  const std::string path = PathOf(CommitName(version));
  const auto text = storage_->ReadIfPresent(path);
  if (!text) {
    throw lake::HistoryGoneError("version {} is missing from the log of {}.", version, root_);
  }
  return ParseActions(*text, path);
}

std::string Log::CommitDigest(int64_t version) const {
  const auto text = storage_->ReadIfPresent(PathOf(CommitName(version)));
  return text ? HashBytes(*text).Hex() : "";
}

std::optional<int64_t> Log::TransactionVersion(std::string_view app_id, int64_t at) const {
  constexpr int64_t kRecentCommits = 4;
  for (int64_t version = at; version > at - kRecentCommits; --version) {
    if (version < 0) {
      return std::nullopt;
    }
    const std::string path = PathOf(CommitName(version));
    const auto text = storage_->ReadIfPresent(path);
    if (!text) {
      break;
    }
    const auto transactions = ParseActions(*text, path).transactions;
    const auto found = std::ranges::find(transactions, app_id, &SetTransaction::app_id);
    if (found != transactions.end()) {
      return found->version;
    }
  }
  return At(at)->TransactionVersion(app_id);
}

Actions Log::ReadCheckpointFile(std::string_view name) const {
  const std::string path = PathOf(name);
  return name.ends_with(".json") ? ParseActions(storage().ReadAll(path), path)
                                 : codec().Read(path, CheckpointPart::kTable);
}

}  // namespace silt::delta
