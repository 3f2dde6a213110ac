#include "web/table_views.h"

#include "base/hash.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/quarantine.h"
#include "web/paging.h"

namespace silt::web {
namespace {

Json ValueView(const std::optional<std::string>& value, size_t most_characters,
               const std::string& whole_value) {
  if (!value) {
    return {};
  }
  const std::string text = Redact(*value);
  const std::string_view start = Utf8Prefix(text, most_characters);
  const std::string id = start.size() < text.size() ? HashBytes(text).Hex() : "";
  if (id.empty() || id == whole_value) {
    return {{"text", text}};
  }
  const auto begins_character = [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; };
  return {{"text", start}, {"length", std::ranges::count_if(text, begins_character)}, {"id", id}};
}

Json RowsView(const std::vector<engine::Row>& rows, size_t most_characters,
              const std::string& whole_value) {
  Json view = Json::array();
  for (const engine::Row& row : rows) {
    Json& values = view.emplace_back(Json::array());
    for (const std::optional<std::string>& value : row) {
      values.push_back(ValueView(value, most_characters, whole_value));
    }
  }
  return view;
}

// The oldest version whose commit is still kept. Logs are cleaned from their start.
int64_t OldestCommit(const lake::Snapshot& snapshot) {
  const auto is_gone = [&](int64_t version) {
    return snapshot.table()->CommitDigest(version).empty();
  };
  int64_t gone = is_gone(0) ? 0 : -1;
  int64_t kept = gone < 0 ? 0 : snapshot.version();
  while (kept - gone > 1) {
    const int64_t middle = gone + ((kept - gone) / 2);
    (is_gone(middle) ? gone : kept) = middle;
  }
  return kept;
}

Json CommitView(const lake::Table& table, int64_t version) {
  const lake::Commit commit = table.ReadCommit(version);
  const Json info = commit.info.is_object() ? commit.info : Json::object();
  return {{"version", version},
          {"time_ms", info.value("timestamp", Json())},
          {"operation", info.value("operation", Json())},
          {"files_added", commit.adds.size()},
          {"files_removed", commit.removes.size()}};
}

}  // namespace

Json TableViews::Cached(engine::Session& session, const engine::TableName& table,
                        const std::string& question, const Maker& make) {
  constexpr size_t kMostAnswers = 64;
  const lake::SnapshotPtr snapshot =
      session.warehouse().Pinned(session.warehouse().TableNamed(table));
  if (!snapshot) {
    return Json::object();
  }
  const std::string key = fmt::format("{} {} {} {}", snapshot->table()->log_folder(),
                                      snapshot->version(), snapshot->commit_digest(), question);
  if (const std::scoped_lock lock(mutex_); answers_.contains(key)) {
    return answers_.at(key);
  }
  Json answer = make(snapshot);
  const std::scoped_lock lock(mutex_);
  if (answers_.size() >= kMostAnswers) {
    answers_.clear();
  }
  answers_[key] = answer;
  return answer;
}

Json TableViews::Sample(engine::Session& session, const run::Step& step,
                        const std::string& whole_value) {
  constexpr int kRows = 10;
  constexpr size_t kMostCharacters = 200;
  const auto make = [&](const lake::SnapshotPtr& snapshot) {
    const std::vector<std::string> names = schema::FieldNames(snapshot->schema());
    const std::vector<engine::Row> rows =
        session.Query(fmt::format("SELECT {} FROM {} LIMIT {}", engine::QuoteNames(names),
                                  engine::QuoteTable(step.model.name), kRows));
    Json sample = {{"columns", names}, {"rows", RowsView(rows, kMostCharacters, whole_value)}};
    return Json{{"sample", std::move(sample)}};
  };
  return Cached(session, step.model.name, "sample " + whole_value, make);
}

Json TableViews::Versions(engine::Session& session, const run::Step& step, int64_t page_number) {
  constexpr int64_t kVersionsPerPage = 10;
  const auto make = [&](const lake::SnapshotPtr& snapshot) {
    const Page page(page_number, kVersionsPerPage,
                    snapshot->version() - OldestCommit(*snapshot) + 1);
    Json versions = Json::array();
    for (int64_t age = page.begin(); age < page.end(); ++age) {
      versions.push_back(CommitView(*snapshot->table(), snapshot->version() - age));
    }
    return Json{{"versions", std::move(versions)}, {"versions_page", page.ToJson()}};
  };
  return Cached(session, step.model.name, fmt::format("versions {}", page_number), make);
}

Json TableViews::Quarantine(engine::Session& session, const run::Step& step, int64_t page_number,
                            const std::string& whole_value) {
  constexpr int64_t kRowsPerPage = 50;
  constexpr size_t kMostCharacters = 2000;
  const engine::TableName name = table::QuarantineName(step.model.name);
  const auto make = [&](const lake::SnapshotPtr& snapshot) {
    const Page page(page_number, kRowsPerPage,
                    table::CountLiveRows(session, engine::ScanSpec::Of(snapshot)));
    // The order leaves no ties between rows that differ, so that none falls between two pages.
    const std::vector<engine::Row> rows = session.Query(
        fmt::format("SELECT reason, record, concat_ws(':', file_path, line) FROM {} ORDER BY batch "
                    "DESC, file_path, line, record, reason LIMIT {} OFFSET {}",
                    engine::QuoteTable(name), page.size, page.begin()));
    Json quarantine = {{"table", engine::DisplayName(name)},
                       {"page", page.ToJson()},
                       {"rows", RowsView(rows, kMostCharacters, whole_value)}};
    return Json{{"quarantine", std::move(quarantine)}};
  };
  return Cached(session, name, fmt::format("quarantine {} {}", page_number, whole_value), make);
}

}  // namespace silt::web
