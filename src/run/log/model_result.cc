#include "run/log/model_result.h"

#include <array>

#include "base/clock.h"
#include "base/strings.h"
#include "base/units.h"

namespace silt::run {
namespace {

constexpr std::array<std::string_view, 4> kStatusNames = {"changed", "unchanged", "failed",
                                                          "skipped"};

}  // namespace

const char* NameOf(Status status) {
  return kStatusNames.at(static_cast<size_t>(status)).begin();
}

void ModelResult::Add(const ModelResult& other) {
  source.read += other.source.read;
  source.rejected += other.source.rejected;
  source.rescued += other.source.rescued;
  unreadable += other.unreadable;
  filtered += other.filtered;
  rows += other.rows;
  for (const auto& [name, count] : other.violations) {
    violations[name] += count;
  }
  constexpr size_t kMostChangeBytes = 4000;
  if (!other.schema_change.empty() && schema_change.size() < kMostChangeBytes) {
    schema_change += (schema_change.empty() ? "" : ", ") + other.schema_change;
  }
}

void ModelResult::Absorb(const ModelResult& later) {
  Add(later);
  seconds += later.seconds;
  runs += later.runs;
  run_id = later.run_id;
  model = later.model;
  started_micros = later.started_micros;
  logged_micros = later.logged_micros;
  status = later.status;
  is_full = later.is_full;
  reason = later.reason;
  error = later.error;
  if (later.version) {
    version = later.version;
    progress = later.progress;
  }
}

Json ModelResult::ToJson() const {
  return {
      {"run_id", run_id},
      {"model", model},
      {"started_at", FormatIsoTime(started_micros) + "Z"},
      {"seconds", seconds},
      {"runs", runs},
      {"status", NameOf(status)},
      {"strategy", status == Status::kSkipped ? Json() : Json(is_full ? "full" : "incremental")},
      {"reason", TextOrNull(reason)},
      {"rows_read", source.read},
      {"rows_inserted", rows.inserted},
      {"rows_updated", rows.updated},
      {"rows_deleted", rows.deleted},
      {"rows_rejected", source.rejected},
      {"rows_rescued", source.rescued},
      {"rows_written", rows.written()},
      {"rows_unchanged", rows.passed_over},
      {"rows_filtered", filtered},
      {"rows_unreadable", unreadable},
      {"rows_waiting", waiting()},
      {"schema_change", TextOrNull(schema_change)},
      {"version", OrNull(version)},
      {"progress", progress.is_null() ? Json() : Json(ToText(progress))},
      {"error", TextOrNull(error)},
      {"violations", violations.empty() ? Json() : Json(ToText(violations))}};
}

ModelResult ModelResult::FromJson(const Json& row) {
  const auto text = [&](const char* key) { return Member<std::string>(row, key).value_or(""); };
  const auto count = [&](const char* key) { return Member<int64_t>(row, key).value_or(0); };
  const auto nested = [&](const char* key, const Json& absent) {
    return text(key).empty() ? absent : Json::parse(text(key));
  };
  const auto* status = std::find(kStatusNames.begin(), kStatusNames.end() - 1, text("status"));
  return {.run_id = row.at("run_id"),
          .model = row.at("model"),
          .started_micros = ParseIsoTime(text("started_at")).value_or(ParsedTime()).micros,
          .seconds = row.at("seconds"),
          .logged_micros = count("logged_at"),
          .runs = Member<int64_t>(row, "runs").value_or(1),
          .status = static_cast<Status>(status - kStatusNames.begin()),
          .is_full = text("strategy") == "full",
          .reason = text("reason"),
          .source = {count("rows_read"), count("rows_rejected"), count("rows_rescued")},
          .unreadable = count("rows_unreadable"),
          .filtered = count("rows_filtered"),
          .rows = {count("rows_inserted"), count("rows_updated"), count("rows_deleted"),
                   Member<int64_t>(row, "rows_written"), count("rows_unchanged")},
          .violations = nested("violations", Json::object()),
          .schema_change = text("schema_change"),
          .version = Member<int64_t>(row, "version"),
          .progress = nested("progress", Json()),
          .error = text("error")};
}

std::string Describe(const ModelResult& result) {
  std::vector<std::string> counts;
  for (const auto& [count, word] : {std::pair(result.rows.inserted, "inserted"),
                                    {result.rows.updated, "updated"},
                                    {result.rows.deleted, "deleted"},
                                    {result.source.rejected, "rejected"},
                                    {result.source.rescued, "with rescued values"},
                                    {result.waiting(), "waiting for a match"}}) {
    if (count > 0) {
      counts.push_back(FormatCount(count) + " " + word);
    }
  }
  for (const auto& [name, count] : result.violations) {
    if (count > 0) {
      counts.push_back(fmt::format("{} violating {}", FormatCount(count), name));
    }
  }
  if (counts.empty()) {
    return result.status == Status::kFailed ? "" : result.reason;
  }
  return Join(counts, ", ") + (result.reason.empty() ? "" : " (" + result.reason + ")");
}

}  // namespace silt::run
