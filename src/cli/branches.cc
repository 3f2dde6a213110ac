// silt branch and silt promote.

#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"
#include "monitor/status.h"
#include "run/branches/promotion.h"

namespace silt::cli {
namespace {

const char* StateOf(const run::Branch& branch) {
  const auto members = std::views::values(branch.members);
  if (std::ranges::any_of(members, [](const auto& member) { return !member.failure.empty(); })) {
    return "failed";
  }
  return std::ranges::all_of(members,
                             [](const auto& member) { return member.finished_version.has_value(); })
             ? "built"
             : "unfinished";
}

}  // namespace

ExitCode ListBranches(const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  std::vector<std::vector<std::string>> lines = {
      {"BRANCH", "STATE", "LAST RUN (UTC)", "EXPIRES IN", "MODELS"}};
  Json rows = Json::array();
  for (const run::Branch& branch : run::Branch::List(*AllStorage(), workspace->config())) {
    std::vector<std::string> models;
    for (const run::BranchMember& member : std::views::values(branch.members)) {
      models.push_back(engine::DisplayName(member.name));
    }
    rows.push_back({{"branch", branch.name()},
                    {"state", StateOf(branch)},
                    {"last_run_at", FormatIsoTime(branch.used_ms() * 1000) + "Z"},
                    {"expires_at", FormatIsoTime(branch.expires_ms() * 1000) + "Z"},
                    {"models", models}});
    lines.push_back({branch.name(), StateOf(branch), monitor::ShowTime(branch.used_ms() * 1000),
                     FormatDuration(branch.expires_ms() - NowMillis()), Join(models, ", ")});
  }
  if (common.json) {
    fmt::print("{}\n", ToText(rows));
  } else if (rows.empty()) {
    fmt::print("There is no branch. Start one with: silt run --branch NAME\n");
  } else {
    PrintColumns(lines);
  }
  return ExitCode::kDone;
}

ExitCode DropBranch(const std::string& name, bool is_confirmed, const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  run::Branch branch(*AllStorage(), workspace->config(), name);
  branch.Require();
  if (!is_confirmed) {
    Confirm(fmt::format("delete the branch {} with its tables", name));
  }
  const auto lock = branch.Lock();
  branch.Remove();
  fmt::print("{}\n", common.json ? ToText({{"dropped", name}})
                                 : fmt::format("Dropped the branch {}.", name));
  return ExitCode::kDone;
}

ExitCode Promote(const std::string& branch, bool undoes, bool is_confirmed,
                 const CommonOptions& common) {
  auto workspace = OpenWorkspace(common);
  // A branch may have built a source's table that no run of the warehouse has listed yet.
  const auto is_unlisted = [&](const auto& entry) {
    return workspace->pipeline().Find(entry.second.name) == nullptr;
  };
  if (std::ranges::any_of(run::Branch(*AllStorage(), workspace->config(), branch).members,
                          is_unlisted)) {
    workspace = OpenWorkspace(common, run::TableLookup::kAsk);
  }
  const auto confirm = [&](const std::vector<std::string>& models) {
    if (!is_confirmed) {
      Confirm(fmt::format("replace {} in the warehouse by what {}",
                          models.empty() ? "no table" : Join(models, ", "),
                          undoes ? "was there before the promotion" : "the branch holds"));
    }
  };
  const std::vector<run::PromotedModel> models =
      (undoes ? run::UndoPromotion : run::Promote)(*workspace, branch, confirm);
  if (common.json) {
    PrintJson(models);
    return ExitCode::kDone;
  }
  std::vector<std::vector<std::string>> lines;
  lines.reserve(models.size());
  for (const run::PromotedModel& model : models) {
    lines.push_back(
        {model.model,
         model.outcome + (model.version ? fmt::format(", as version {}", *model.version) : "")});
  }
  PrintColumns(lines);
  if (models.empty()) {
    fmt::print("The branch has no model, so the warehouse stays as it is.\n");
    return ExitCode::kDone;
  }
  fmt::print("{}\n",
             undoes ? "Revert the edits too, or the next run applies them to new rows."
                    : "The next run loads the input that has arrived since the branch's last run.");
  return ExitCode::kDone;
}

}  // namespace silt::cli
