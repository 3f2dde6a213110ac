#include "run/branches/promotion_log.h"

#include <mutex>
#include <set>

#include "base/strings.h"
#include "sources/source.h"
#include "storage/path.h"
#include "table/changes.h"
#include "table/log_upkeep.h"
#include "table/quarantine.h"
#include "table/restore.h"

namespace silt::run {
namespace {

int64_t LastPromotionOf(const lake::SnapshotPtr& snapshot) {
  return snapshot ? snapshot->TransactionVersion(kPromotionAppId).value_or(0) : 0;
}

std::vector<int64_t> IdsIn(storage::Storage& storage, const std::string& folder) {
  std::vector<int64_t> ids;
  for (const std::string& name : storage.List(folder, "")) {
    if (const auto id = ParseInteger(name)) {
      ids.push_back(*id);
    }
  }
  return ids;
}

void TakeRowsOf(table::Change& change, const lake::SnapshotPtr& staged) {
  if (!staged) {
    change.ReplaceAll(change.metadata());
  } else if (change.base()) {
    table::Restore(change, staged);
  } else {
    table::RequireFiles(engine::ScanSpec::Of(staged));
    change.transaction().CopyDefinition(*staged);
    change.Adopt(staged->files(), table::kInsert);
  }
}

// `committed` are the promotion's earlier tables, each as of its commit.
void TakeProgressOf(table::Change& change, const Promotion& promotion, size_t place,
                    const std::vector<lake::SnapshotPtr>& committed) {
  const Promotion::Table& entry = promotion.tables[place];
  table::Progress progress = table::Progress::FromJson(entry.progress);
  progress.ForEachCursor([&](Json& cursor) {
    if (const auto input = Member<size_t>(cursor, kPromotedInputKey)) {
      cursor.erase(kPromotedInputKey);
      sources::MoveCursor(cursor, *committed.at(*input),
                          table::Progress::FromJson(promotion.tables[*input].progress));
    }
  });
  const int64_t base_version = change.base() ? change.base()->version() : -1;
  if (progress.kind.marks.contains("base_version")) {
    progress.kind.marks["base_version"] = base_version;
  }
  if (entry.starts_logic) {
    progress.logic["since"] = base_version + 1;
  }
  if (!change.base()) {
    table::NoteStagedFirstLoad(change.table());
  }
  table::WriteProgress(
      change, progress,
      std::max(table::NextBatch(change), entry.progress.at("batch").get<int64_t>() + 1));
}

// Has the session see the table as it is, though that may be a part of a pending promotion.
lake::SnapshotPtr PinLatest(engine::Session& session, const lake::TablePtr& table) {
  session.warehouse().Refresh();
  lake::SnapshotPtr latest = table->Latest();
  if (latest) {
    session.warehouse().Pin(latest);
  }
  return latest;
}

}  // namespace

PromotionLog::PromotionLog(storage::Storage& storage, std::string warehouse)
    : storage_(storage),
      warehouse_(std::move(warehouse)),
      folder_(storage::JoinPath(warehouse_, "_silt/promotions")) {}

std::string PromotionLog::FolderOf(int64_t id) const {
  return fmt::format("{}/{:020}", folder_, id);
}

std::string PromotionLog::MarkerOf(int64_t id) const {
  return fmt::format("{}/pending/{:020}", folder_, id);
}

std::vector<int64_t> PromotionLog::List() const {
  return IdsIn(storage_, folder_);
}

std::optional<Promotion> PromotionLog::Read(int64_t id) const {
  const auto text = storage_.ReadIfPresent(FolderOf(id) + "/record.json");
  if (!text) {
    return std::nullopt;
  }
  const Json record = Json::parse(*text);
  Promotion promotion{id, record.at("branch"), record.at("branch_id")};
  for (const Json& table : record.at("tables")) {
    promotion.tables.push_back({table.at("folder"), table.at("progress"), table.at("starts_logic"),
                                table.at("checked_progress")});
  }
  return promotion;
}

std::vector<Promotion> PromotionLog::Pending() const {
  std::vector<Promotion> pending;
  for (const int64_t id : IdsIn(storage_, folder_ + "/pending")) {
    if (auto promotion = Read(id)) {
      pending.push_back(*std::move(promotion));
    }
  }
  return pending;
}

lake::TablePtr PromotionLog::StagedLog(const lake::Table& table, int64_t id, size_t place) const {
  return table.WithLogIn(fmt::format("{}/logs/{}", FolderOf(id), place));
}

void PromotionLog::Record(const Promotion& promotion) const {
  Json tables = Json::array();
  for (const Promotion::Table& entry : promotion.tables) {
    tables.push_back({{"folder", entry.folder},
                      {"progress", entry.progress},
                      {"starts_logic", entry.starts_logic},
                      {"checked_progress", entry.checked_progress}});
  }
  const Json record = {{"branch", promotion.branch},
                       {"branch_id", promotion.branch_id},
                       {"tables", std::move(tables)}};
  storage_.PutIfAbsent(FolderOf(promotion.id) + "/record.json", ToText(record));
}

void PromotionLog::Begin(engine::Session& session, const Promotion& promotion) const {
  for (size_t place = 0; place < promotion.tables.size(); ++place) {
    const lake::TablePtr table =
        session.warehouse().TableAt(storage::JoinPath(warehouse_, promotion.tables[place].folder));
    PinLatest(session, table);
    table::Change rehearsal(session, table);
    TakeRowsOf(rehearsal, StagedLog(*table, promotion.id, place)->Latest());
  }
  storage_.PutIfAbsent(MarkerOf(promotion.id), "");
}

// The first verdict that is stored holds for every process.
bool PromotionLog::GoesAhead(engine::Session& session, const Promotion& promotion) const {
  const std::string path = FolderOf(promotion.id) + "/verdict";
  if (!storage_.Stat(path)) {
    const auto is_as_checked = [&](const Promotion::Table& entry) {
      const lake::SnapshotPtr latest =
          session.warehouse().TableAt(storage::JoinPath(warehouse_, entry.folder))->Latest();
      return (latest ? table::ProgressId(*latest) : 0) == entry.checked_progress;
    };
    storage_.PutIfAbsent(path, std::ranges::all_of(promotion.tables, is_as_checked) ? "go" : "off");
  }
  return storage_.ReadAll(path) == "go";
}

bool PromotionLog::HasGoneAhead(int64_t id) const {
  return storage_.ReadIfPresent(FolderOf(id) + "/verdict") == "go";
}

void PromotionLog::Commit(engine::Session& session, const Promotion& promotion) const {
  constexpr int kTries = 20;
  std::vector<lake::SnapshotPtr> committed;
  for (int conflicts = 0; committed.size() < promotion.tables.size();) {
    const size_t place = committed.size();
    const Promotion::Table& entry = promotion.tables[place];
    const lake::TablePtr table =
        session.warehouse().TableAt(storage::JoinPath(warehouse_, entry.folder));
    const auto is_done = [&] { return LastPromotionOf(table->Latest()) >= promotion.id; };
    try {
      // If another process removes the log meanwhile, that has made the commit, as the next line
      // sees.
      const lake::SnapshotPtr staged =
          is_done() ? nullptr : StagedLog(*table, promotion.id, place)->Latest();
      if (const lake::SnapshotPtr latest = PinLatest(session, table);
          LastPromotionOf(latest) >= promotion.id) {
        committed.push_back(PromotedVersion(latest, promotion.id));
        continue;
      }
      table::Change change(session, table);
      TakeRowsOf(change, staged);
      if (entry.progress.is_null()) {
        const auto mark =
            staged ? staged->TransactionVersion(table::kQuarantineAppId) : std::nullopt;
        change.transaction().SetAppVersion(table::kQuarantineAppId, mark.value_or(0));
      } else {
        TakeProgressOf(change, promotion, place, committed);
      }
      change.transaction().SetAppVersion(kPromotionAppId, promotion.id);
      const char* operation = promotion.branch_id.empty() ? "UNDO PROMOTION" : "PROMOTE";
      if (committed
              .emplace_back(change.CommitWithoutUpkeep({operation, {{"branch", promotion.branch}}}))
              ->version() == 0) {
        table::NoteFirstCommit(table);
      }
    } catch (const lake::ConflictError&) {
      if (++conflicts == kTries) {
        throw;
      }
    } catch (const Error&) {
      if (++conflicts == kTries || !is_done()) {
        throw;
      }
    }
  }
  // Not before all cursors have moved, since an undoing moves them back into older history.
  for (const lake::SnapshotPtr& snapshot : committed) {
    table::MaintainLog(session, snapshot);
  }
}

bool PromotionLog::Finish(engine::Session& session, const Promotion& promotion,
                          const std::function<void()>& after_commits) const {
  const bool goes_ahead = GoesAhead(session, promotion);
  if (goes_ahead) {
    Commit(session, promotion);
    after_commits();
  }
  storage_.Remove(MarkerOf(promotion.id));
  storage_.Sync(storage::ParentOf(MarkerOf(promotion.id)));
  storage_.RemoveFolder(FolderOf(promotion.id) + "/logs");
  session.warehouse().Refresh();
  Tidy();
  return goes_ahead;
}

// The markers come first, since a promotion removes its marker only after its commits.
bool PromotionLog::MayReplace(const lake::TablePtr& table, int64_t version) const {
  return !IdsIn(storage_, folder_ + "/pending").empty() ||
         (table->LatestVersion() != version &&
          LastPromotionOf(table->Latest()) != LastPromotionOf(table->At(version)));
}

// Such logs may be half written or half removed, so the record tells whose they are. One that is
// being staged has its record, and its models are held.
void PromotionLog::RemoveLeftoversOf(const lake::Table& table) const {
  for (const int64_t id : List()) {
    const std::string logs = FolderOf(id) + "/logs";
    if (storage_.List(logs, "").empty()) {
      continue;
    }
    const bool has_verdict = storage_.Stat(FolderOf(id) + "/verdict").has_value();
    const auto is_ours = [&](const Promotion::Table& entry) {
      // A table that was there then, and is not now, may have been renamed.
      const std::string root = storage::JoinPath(warehouse_, entry.folder);
      return root == table.root() || (entry.checked_progress != 0 && !storage_.Stat(root));
    };
    const auto promotion = Read(id);
    if ((has_verdict || !promotion || std::ranges::any_of(promotion->tables, is_ours)) &&
        !storage_.Stat(MarkerOf(id))) {
      storage_.RemoveFolder(logs);
    }
  }
}

void PromotionLog::Tidy() const {
  constexpr size_t kPromotionsKept = 50;
  const std::vector<int64_t> ids = List();
  for (size_t i = 0; i + kPromotionsKept < ids.size(); ++i) {
    if (!storage_.Stat(MarkerOf(ids[i]))) {
      storage_.RemoveFolder(FolderOf(ids[i]));
    }
  }
}

// A session sees none of a promotion that is pending, or that came after it read another of its
// tables.
engine::PrematureTest PromotionLog::MakePrematureTest() const {
  struct Ended {
    std::mutex mutex;
    std::map<int64_t, std::set<std::string>> roots;  // Of the tables of each promotion.
  };
  return [log = *this, ended = std::make_shared<Ended>()](const lake::Snapshot& snapshot,
                                                          const engine::Pins& pins) {
    const auto id = snapshot.TransactionVersion(kPromotionAppId);
    if (!id) {
      return false;
    }
    const std::scoped_lock lock(ended->mutex);
    if (!ended->roots.contains(*id)) {
      if (log.storage_.Stat(log.MarkerOf(*id))) {
        return true;
      }
      std::set<std::string> roots;
      const Promotion promotion = log.Read(*id).value_or(Promotion());
      for (const Promotion::Table& entry : promotion.tables) {
        roots.insert(storage::JoinPath(log.warehouse_, entry.folder));
      }
      ended->roots[*id] = std::move(roots);
    }
    return std::ranges::any_of(pins, [&](const auto& pin) {
      return LastPromotionOf(pin.second) < *id &&
             ended->roots[*id].contains(storage::ParentOf(pin.first));
    });
  };
}

lake::SnapshotPtr PromotedVersion(const lake::SnapshotPtr& latest, int64_t id) {
  for (int64_t version = latest->version();; --version) {
    const auto versions = latest->table()->ReadCommit(version).app_versions;
    if (const auto found = versions.find(kPromotionAppId);
        found != versions.end() && found->second == id) {
      return version == latest->version() ? latest : latest->table()->At(version);
    }
  }
}

}  // namespace silt::run
