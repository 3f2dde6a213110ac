#include "run/run_log.h"

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/ids.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "storage/path.h"

namespace silt::run {
namespace {

constexpr std::string_view kRunEnding = ".run.jsonl";
constexpr std::string_view kMergedEnding = ".merged.jsonl";

Json TextOrNull(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

}  // namespace

const char* NameOf(Status status) {
  constexpr std::array kNames = {"changed", "unchanged", "failed", "skipped"};
  return kNames.at(static_cast<size_t>(status));
}

Json ModelResult::ToJson() const {
  return {
      {"run_id", run_id},
      {"model", model},
      {"started_at", FormatIsoTime(started_micros) + "Z"},
      {"seconds", seconds},
      {"status", NameOf(status)},
      {"strategy", status == Status::kSkipped ? Json() : Json(is_full ? "full" : "incremental")},
      {"reason", TextOrNull(reason)},
      {"rows_read", source.read},
      {"rows_inserted", rows.inserted},
      {"rows_updated", rows.updated},
      {"rows_deleted", rows.deleted},
      {"rows_rejected", source.rejected},
      {"rows_rescued", source.rescued},
      {"version", version ? Json(*version) : Json()},
      {"progress", progress.is_null() ? Json() : Json(ToText(progress))},
      {"error", TextOrNull(error)},
      {"violations", violations.empty() ? Json() : Json(ToText(violations))}};
}

RunLog::RunLog(storage::Storage& storage, const std::string& warehouse)
    : storage_(storage), folder_(storage::JoinPath(warehouse, "_silt/runs")) {}

// Ids sort by the real time at which their runs began.
std::string RunLog::NewRunId() {
  std::string time = FormatIsoTime(NowMicros());
  std::erase_if(time, [](char c) { return c == '-' || c == ':' || c == '.'; });
  return fmt::format("{}-{:06x}", time, RandomBits() >> 40U);
}

void RunLog::Save(const std::vector<ModelResult>& results) const {
  std::string text;
  for (const ModelResult& result : results) {
    text.append(ToText(result.ToJson())).append("\n");
  }
  storage_.Replace(storage::JoinPath(folder_, results.front().run_id + std::string(kRunEnding)),
                   text);
}

void RunLog::Tidy() const {
  constexpr size_t kFilesKept = 100;
  std::vector<std::string> names = NamesEndingIn(kRunEnding);
  const auto lock = names.size() < 2 * kFilesKept
                        ? nullptr
                        : storage_.TryLock(storage::JoinPath(folder_, ".lock"));
  if (!lock) {
    return;
  }
  names.resize(names.size() - kFilesKept);
  storage_.PutIfAbsent(storage::JoinPath(folder_, NewRunId() + std::string(kMergedEnding)),
                       Join(ReadFiles(names), "\n"));
  ForEachAtOnce(names.size(),
                [&](size_t i) { storage_.Remove(storage::JoinPath(folder_, names[i])); });
}

std::vector<std::string> RunLog::NamesEndingIn(std::string_view ending) const {
  std::vector<std::string> names = storage_.List(folder_, "");
  std::erase_if(names, [&](const std::string& name) { return !name.ends_with(ending); });
  return names;
}

std::vector<std::string> RunLog::ReadFiles(const std::vector<std::string>& names) const {
  std::vector<std::string> texts(names.size());
  ForEachAtOnce(names.size(), [&](size_t i) {
    texts[i] = storage_.ReadIfPresent(storage::JoinPath(folder_, names[i])).value_or("");
  });
  return texts;
}

std::string RunLog::Query() const {
  using delta::TypeId;
  const delta::DataType text{TypeId::kString};
  const delta::DataType number{TypeId::kLong};
  const delta::Schema columns = {{"run_id", text},
                                 {"model", text},
                                 {"started_at", {TypeId::kTimestamp}},
                                 {"seconds", {TypeId::kDouble}},
                                 {"status", text},
                                 {"strategy", text},
                                 {"reason", text},
                                 {"rows_read", number},
                                 {"rows_inserted", number},
                                 {"rows_updated", number},
                                 {"rows_deleted", number},
                                 {"rows_rejected", number},
                                 {"rows_rescued", number},
                                 {"version", number},
                                 {"progress", text},
                                 {"error", text},
                                 {"violations", text}};
  // A crash while merging leaves a row in two files, and a power failure may leave a line torn.
  std::map<std::tuple<std::string, std::string, std::string>, Json> rows;
  for (const std::string& lines : ReadFiles(NamesEndingIn(".jsonl"))) {
    for (const std::string& line : Split(lines, '\n')) {
      if (Json row = Json::parse(line, nullptr, false); row.is_object()) {
        rows[{row.value("run_id", ""), row.value("started_at", ""), row.value("model", "")}].swap(
            row);
      }
    }
  }
  Json array = Json::array();
  for (auto& [key, row] : rows) {
    array.push_back(std::move(row));
  }
  return engine::RowsQuery(columns, array);
}

}  // namespace silt::run
