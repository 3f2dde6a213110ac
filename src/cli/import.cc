#include "base/strings.h"
#include "cli/commands.h"
#include "importers/importers.h"

namespace silt::cli {
namespace {

Json ImportAsJson(const importers::Conversion& conversion, const std::string& destination,
                  const std::vector<std::string>& files) {
  Json result = {{"project", destination},
                 {"files", files},
                 {"models", Json::array()},
                 {"unconverted", Json::array()},
                 {"notes", Json::array()}};
  for (const importers::ConvertedModel& model : conversion.models) {
    result["models"].push_back({{"name", model.name}, {"file", model.file}});
  }
  for (const importers::LostModel& model : conversion.lost) {
    result["unconverted"].push_back(
        {{"name", model.name.empty() ? Json() : Json(model.name)}, {"file", model.file}});
  }
  for (const importers::Note& note : conversion.notes) {
    result["notes"].push_back({{"file", note.place.file},
                               {"line", note.place.line},
                               {"problem", note.problem},
                               {"remedy", note.remedy}});
  }
  return result;
}

}  // namespace

ExitCode Import(const ImportOptions& options, const CommonOptions& common) {
  const importers::ProjectFolder original(*AllStorage(), AbsolutePath(options.folder));
  const std::string destination = AbsolutePath(common.project.value_or("."));
  importers::Conversion conversion = options.tool == "dbt"
                                         ? importers::ConvertDbt(original, destination)
                                         : importers::ConvertSqlmesh(original);
  importers::Review(original, {*AllStorage(), destination}, conversion);
  const std::vector<std::string> files =
      importers::WriteProject(*AllStorage(), destination, conversion);
  if (common.json) {
    fmt::print("{}\n", ToText(ImportAsJson(conversion, destination, files)));
    return ExitCode::kDone;
  }
  const size_t total = conversion.models.size() + conversion.lost.size();
  fmt::print("Converted {} of {} model{} into {}.\n", conversion.models.size(), total,
             total == 1 ? "" : "s", destination);
  if (!conversion.notes.empty()) {
    fmt::print("\nLeft out or changed in meaning, by place in {}:\n\n", options.folder);
  }
  for (const importers::Note& note : conversion.notes) {
    fmt::print("{}: {}.\n    {}.\n", note.place.ToString(), note.problem, note.remedy);
  }
  fmt::print("\nNext: silt check, then silt run.\n");
  return ExitCode::kDone;
}

}  // namespace silt::cli
