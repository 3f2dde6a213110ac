#include "delta/managed_commits.h"

#include "base/ids.h"
#include "base/log.h"
#include "lake/transaction.h"
#include "storage/path.h"

namespace silt::delta {
namespace {

constexpr const char* kStagedCommitsFolder = "_staged_commits";

lake::Arbiter::Proposal ProposalOf(int64_t version, const std::string& text) {
  lake::Arbiter::Proposal proposal{
      .version = version,
      .file_name = fmt::format("{}.{}.json", VersionPrefix(version), NewId()),
      .size_bytes = std::ssize(text)};
  Actions actions = ParseActions(text, proposal.file_name);
  proposal.time_ms = actions.commit_info.value("inCommitTimestamp", int64_t{0});
  proposal.metadata = actions.metadata;
  for (const DomainMetadata& domain : actions.domains) {
    proposal.domains[domain.domain] = Json::parse(domain.configuration);
  }
  Actions{.protocol = actions.protocol}.ForEachLine(
      [&](const Json& line) { proposal.protocol = line.value("protocol", Json()); });
  return proposal;
}

}  // namespace

ManagedCommits::ManagedCommits(storage::Storage& storage, std::string log_folder,
                               std::shared_ptr<lake::Arbiter> arbiter)
    : storage_(storage), folder_(std::move(log_folder)), arbiter_(std::move(arbiter)) {}

int64_t ManagedCommits::Refresh() {
  // An older answer must not take the place of a newer one.
  const std::scoped_lock lock(mutex_);
  lake::Arbiter::Verdicts verdicts = arbiter_->Load();
  staged_ = std::move(verdicts.staged);
  return verdicts.latest_version;
}

void ManagedCommits::Ratify(LogListing& listing) {
  const int64_t latest = Refresh();
  std::erase_if(listing.commits, [&](int64_t version) { return version > latest; });
  std::erase_if(listing.checkpoints, [&](const Checkpoint& each) { return each.version > latest; });
  listing.compactions.clear();
  for (int64_t version = listing.LatestVersion().value_or(0); version <= latest; ++version) {
    listing.commits.insert(version);
  }
}

std::optional<std::string> ManagedCommits::StagedName(int64_t version) const {
  const std::scoped_lock lock(mutex_);
  const auto found = staged_.find(version);
  if (found == staged_.end()) {
    return std::nullopt;
  }
  return storage::JoinPath(kStagedCommitsFolder, storage::NameOf(found->second));
}

std::string ManagedCommits::Commit(int64_t version, const std::string& text,
                                   const Json& old_metadata) {
  constexpr int kTries = 4;
  lake::Arbiter::Proposal proposal = ProposalOf(version, text);
  proposal.old_metadata = old_metadata;
  storage_.WriteNew(
      storage::JoinPath(storage::JoinPath(folder_, kStagedCommitsFolder), proposal.file_name),
      text);
  std::string cause = "the catalog neither takes it nor refuses it";
  for (int attempt = 0; attempt < kTries; ++attempt) {
    arbiter_->Propose(proposal);
    try {
      const bool is_decided = Refresh() >= version;
      // The catalog may refuse a commit only because too many are unpublished.
      Publish();
      if (is_decided) {
        return storage_.ReadAll(
            storage::JoinPath(folder_, StagedName(version).value_or(CommitName(version))));
      }
    } catch (const Error& error) {
      cause = error.what();
    }
  }
  throw lake::CommitUnknownError(
      "cannot tell whether version {} in {} was committed: {}. See DESCRIBE HISTORY.", version,
      folder_, cause);
}

// In order, and those of other writers too, since a log has no gaps.
void ManagedCommits::Publish() {
  const std::scoped_lock lock(mutex_);
  if (staged_.empty()) {
    return;
  }
  try {
    for (const auto& [version, name] : staged_) {
      const std::string from = storage::JoinPath(kStagedCommitsFolder, storage::NameOf(name));
      storage_.PutIfAbsent(storage::JoinPath(folder_, CommitName(version)),
                           storage_.ReadAll(storage::JoinPath(folder_, from)));
    }
    arbiter_->ReportPublished(staged_.rbegin()->first);
    staged_.clear();
  } catch (const Error& error) {
    Warn(fmt::format("the next writer must copy the newest commits into {}: {}", folder_,
                     error.what()));
  }
}

}  // namespace silt::delta
