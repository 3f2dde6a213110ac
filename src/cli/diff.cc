#include "run/branches/diff.h"

#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"

namespace silt::cli {
namespace {

using DiffSample = table::SnapshotDiff::Sample;

std::string RowCountsOf(const run::ModelDiff& diff) {
  const table::SnapshotDiff& rows = diff.rows;
  if (diff.state == "view") {
    return "a view, which stores no rows";
  }
  if (diff.state == "failed" || diff.state == "unfinished") {
    return diff.state + " in the branch, so its rows are not final";
  }
  const std::string size =
      rows.rows_before == rows.rows_after
          ? Counted(rows.rows_after, "row")
          : fmt::format("{} to {}", FormatCount(rows.rows_before), Counted(rows.rows_after, "row"));
  if (diff.state == "equal" || diff.state == "new") {
    return fmt::format("{}: {}", diff.state, Counted(rows.rows_after, "row"));
  }
  return fmt::format("{}: {} added, {} removed{} ({})", diff.state, FormatCount(rows.added),
                     FormatCount(rows.removed),
                     rows.key.empty() ? ""
                                      : fmt::format(", {} changed by {}", FormatCount(rows.changed),
                                                    Join(rows.key, ", ")),
                     size);
}

// A value stays on its line, and holds nothing that a terminal would act on.
std::string SampleValue(const Json& value) {
  const std::string quoted = ToText(Excerpt(value.is_null() ? "NULL" : value.get<std::string>()));
  return quoted.size() == 2 ? "''" : quoted.substr(1, quoted.size() - 2);
}

std::string ValuesOf(const DiffSample& sample) {
  const auto& values = sample.after.empty() ? sample.before : sample.after;
  std::vector<std::string> parts;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool has_changed = !sample.before.empty() && sample.before[i] != values[i];
    parts.push_back(fmt::format("{} = {}{}", values[i].first,
                                has_changed ? SampleValue(sample.before[i].second) + " -> " : "",
                                SampleValue(values[i].second)));
  }
  return Join(parts, ", ");
}

// The lines below a model's own, each with its label.
std::vector<std::pair<std::string, std::string>> DetailsOf(const run::ModelDiff& diff) {
  std::vector<std::pair<std::string, std::string>> details;
  for (const std::string& change : diff.rows.column_changes) {
    details.emplace_back("schema", change);
  }
  for (const auto& [name, count] : diff.rows.changed_columns) {
    details.emplace_back("column", fmt::format("{} differs in {}", name, Counted(count, "row")));
  }
  for (const DiffSample& sample : diff.rows.samples) {
    details.emplace_back(sample.change, ValuesOf(sample));
  }
  return details;
}

// In a code span nothing is markup, a link or a mention. Only a bar still ends a table's cell.
std::string MarkdownCode(std::string_view text) {
  std::string fence = "`";
  while (text.find(fence) != std::string_view::npos) {
    fence += "`";
  }
  const std::string line = ReplaceAll(ReplaceAll(text, "\n", " "), "\r", " ");
  return fmt::format("{0} {1} {0}", fence, ReplaceAll(line, "|", "\\|"));
}

void PrintMarkdown(const std::string& branch, const std::vector<run::ModelDiff>& diffs) {
  fmt::print("### What the branch {} changes\n\n", MarkdownCode(branch));
  fmt::print("| Model | State | Rows before | Rows after | Added | Removed | Changed |\n");
  fmt::print("| --- | --- | ---: | ---: | ---: | ---: | ---: |\n");
  for (const run::ModelDiff& diff : diffs) {
    const table::SnapshotDiff& rows = diff.rows;
    fmt::print("| {} | {} | {} | {} | {} | {} | {} |\n", MarkdownCode(diff.model), diff.state,
               FormatCount(rows.rows_before), FormatCount(rows.rows_after), FormatCount(rows.added),
               FormatCount(rows.removed), rows.key.empty() ? "" : FormatCount(rows.changed));
  }
  for (const run::ModelDiff& diff : diffs) {
    if (const auto details = DetailsOf(diff); !details.empty()) {
      fmt::print("\n#### {}\n\n| What | Details |\n| --- | --- |\n", MarkdownCode(diff.model));
      for (const auto& [label, text] : details) {
        fmt::print("| {} | {} |\n", label, MarkdownCode(text));
      }
    }
  }
}

}  // namespace

ExitCode Diff(const std::vector<std::string>& selectors, const DiffOptions& options,
              const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  const std::vector<run::ModelDiff> diffs =
      run::DiffModels(*workspace, selectors, options.sample_count);
  if (common.json) {
    PrintJson(diffs);
  } else if (diffs.empty()) {
    fmt::print("{}\n", kNothingDiffers);
  } else if (options.format == "markdown") {
    PrintMarkdown(*common.branch, diffs);
  } else {
    for (const run::ModelDiff& diff : diffs) {
      fmt::print("{}  {}\n", diff.model, RowCountsOf(diff));
      for (const auto& [label, text] : DetailsOf(diff)) {
        fmt::print("  {:<7}  {}\n", label, text);
      }
    }
  }
  return ExitCode::kDone;
}

}  // namespace silt::cli
