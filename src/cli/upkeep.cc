// silt vacuum and silt purge.

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"
#include "lake/properties.h"
#include "monitor/alerts.h"
#include "run/upkeep/purge.h"
#include "table/vacuum.h"

namespace silt::cli {
namespace {

std::string Describe(const table::FileTally& tally) {
  return fmt::format("{}, {}", Counted(tally.count, "file"), FormatBytes(tally.bytes));
}

table::FileTally VacuumTable(engine::Session& session, const lake::TablePtr& table,
                             bool is_dry_run) {
  const lake::SnapshotPtr latest = session.warehouse().Pinned(table);
  const std::vector<std::string> garbage = table::FindGarbage(
      session, latest, lake::Number(latest->metadata(), lake::property::kFileRetention),
      is_dry_run);
  const table::FileTally tally = table::Measure(session.storage(), garbage);
  if (!is_dry_run) {
    table::DeleteFiles(session.storage(), garbage);
  }
  session.warehouse().Forget(*latest->table());
  return tally;
}

std::string DescribePlan(const run::Purge& purge) {
  std::string text = "A purge gives up time travel, rewind and the change feed for:\n";
  for (const run::Purge::History& history : purge.histories()) {
    text +=
        fmt::format("  {}: {} since {} UTC\n", history.table, Counted(history.versions, "version"),
                    FormatIsoTime(history.since_ms * 1000).substr(0, 19));
  }
  text +=
      "It erases their models' past errors, and the quarantined and waiting rows whose input is "
      "gone.\n";
  if (const auto& names = purge.branches(); !names.empty()) {
    text += fmt::format("It drops the branches that use them: {}.\n",
                        Join({names.begin(), names.end()}, ", "));
  }
  if (const auto& names = purge.lagging_models(); !names.empty()) {
    text += fmt::format("It first runs the models that have yet to read them: {}.\n",
                        Join({names.begin(), names.end()}, ", "));
  }
  return text;
}

Json PlanToJson(const run::Purge& purge) {
  Json tables = Json::array();
  for (const run::Purge::History& history : purge.histories()) {
    tables.push_back({{"table", history.table},
                      {"versions", history.versions},
                      {"since", FormatIsoTime(history.since_ms * 1000) + "Z"}});
  }
  return {{"tables", tables}, {"branches", purge.branches()}, {"runs", purge.lagging_models()}};
}

}  // namespace

ExitCode Vacuum(const std::vector<std::string>& selectors, bool is_dry_run,
                const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  ExitCode code = ExitCode::kDone;
  Json rows = Json::array();
  std::vector<std::vector<std::string>> lines;
  table::FileTally all;
  const run::TableSelection selection = run::SelectTables(*workspace, selectors);
  for (const run::ProjectTable& entry : selection.tables) {
    const std::string name = engine::DisplayName(entry.name);
    try {
      const table::FileTally tally = VacuumTable(workspace->session(), entry.table, is_dry_run);
      rows.push_back({{"table", name}, {"files", tally.count}, {"bytes", tally.bytes}});
      lines.push_back({name, Describe(tally)});
      all = {all.count + tally.count, all.bytes + tally.bytes};
    } catch (const Error& error) {
      code = Report(Error("{}: {}", name, error.what()));
    }
  }
  if (!is_dry_run) {
    workspace->RemoveExpiredBranches();
    engine::ScratchSpace::RemoveAbandoned();
  }
  if (common.json) {
    fmt::print("{}\n", ToText(rows));
  } else {
    PrintColumns(lines);
    fmt::print("{} {}.\n", is_dry_run ? "Would delete" : "Deleted", Describe(all));
  }
  return code;
}

ExitCode Purge(const std::vector<std::string>& selectors, bool is_dry_run, bool is_confirmed,
               const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  run::Purge purge(*workspace, selectors);
  Json report = PlanToJson(purge);
  if (!common.json || (!is_confirmed && !is_dry_run)) {
    fmt::print(common.json ? stderr : stdout, "{}", DescribePlan(purge));
    std::fflush(stdout);
  }
  if (!is_dry_run) {
    if (!is_confirmed) {
      Confirm("give up that history for good");
    }
    const table::FileTally tally = purge.Run();
    monitor::Alerts(*workspace).EraseErrors(purge.models());
    report.update({{"files", tally.count}, {"bytes", tally.bytes}});
    report["removed"] = purge.removals();
    if (!common.json) {
      for (const std::string& removal : purge.removals()) {
        fmt::print("{}\n", removal);
      }
      fmt::print("Purged {}, and deleted {}.\n", Counted(std::ssize(purge.histories()), "table"),
                 Describe(tally));
    }
  }
  if (common.json) {
    report["out_of_reach"] = purge.out_of_reach();
    fmt::print("{}\n", ToText(report));
  } else if (!purge.out_of_reach().empty()) {
    fmt::print("Out of its reach:\n  {}\n", Join(purge.out_of_reach(), "\n  "));
  }
  return ExitCode::kDone;
}

}  // namespace silt::cli
