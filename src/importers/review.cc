#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/importers.h"
#include "importers/sql_text.h"
#include "run/make_step.h"
#include "storage/path.h"

namespace silt::importers {
namespace {

// A file from outside the project keeps the rest of its path.
std::string CopyPath(std::string_view file) {
  return storage::JoinPath("unconverted", file.substr(file.starts_with('/') ? 1 : 0));
}

std::string NameAsSql(engine::TableName name) {
  std::ranges::transform(name, name.begin(), SqlName);
  return Join(name, ".");
}

// Reads the converted project as `silt run` will, since one mistake in it stops every model.
class Reviewer {
 public:
  Reviewer(const ProjectFolder& original, const ProjectFolder& destination, Conversion& conversion)
      : original_(original),
        destination_(destination),
        conversion_(conversion),
        library_{.scope = conversion.TrialScope()} {}

  void Run() {
    ReadAudits();
    for (size_t i = 0; i < conversion_.models.size();) {
      i += ReadModel(i) ? 1 : 0;
    }
    while (!HasSoundGraph()) {
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      ListInputs(steps_[i], conversion_.models[i].origin);
    }
    for (const LostModel& model : conversion_.lost) {
      ListLost(model);
    }
  }

 private:
  void ReadAudits() {
    for (const auto& [file, text] : std::map(conversion_.files)) {
      try {
        if (file.starts_with("audits/")) {
          project::AuditDefinitions audits = library_.audits;
          std::vector<project::Piece> pieces = project::SplitPieces(text, {file});
          project::TakeAudits(pieces, audits);
          if (!pieces.empty()) {
            pieces[0].place.Fail("this statement belongs to no audit");
          }
          library_.audits = audits;
        }
      } catch (const UsageError& error) {
        conversion_.files.erase(file);
        conversion_.files[CopyPath(file)] = original_.Bytes(file);
        const Note note = Refusal(error, {.origin = {file}, .file = file, .text = text});
        conversion_.List(note.place, "These audits are not converted: " + note.problem,
                         fmt::format("{}. The file is copied to {}", note.remedy, CopyPath(file)));
      }
    }
  }

  // silt's message, at the line of the original that has the text of the line it names.
  Note Refusal(const UsageError& error, const ConvertedModel& model) const {
    std::string message = Split(error.what(), '\n')[0];
    Place place = model.origin;
    if (message.starts_with(model.file + ":")) {
      const std::string number = Split(message.substr(model.file.size() + 1), ':')[0];
      message.erase(0, model.file.size() + number.size() + 3);
      const std::vector<std::string> lines = Split(model.text, '\n');
      const size_t index = ParseInteger(number).value_or(0) - 1;
      const std::string line(index < lines.size() ? Trim(lines[index]) : "");
      const std::string text = original_.Text(place.file);
      const size_t found = text.find(line.substr(0, line.find_last_not_of(",;") + 1));
      place.line =
          line.empty() || found == std::string::npos ? place.line : engine::LineAt(text, found);
    }
    message.resize(message.size() - (message.ends_with('.') ? 1 : 0));
    return {place, fmt::format("silt refuses what it becomes ({})", message),
            "Mend that, and import again"};
  }

  void Lose(size_t index, const UsageError& error) {
    const ConvertedModel& model = conversion_.models[index];
    conversion_.lost.push_back({model.name, model.origin.file, Refusal(error, model)});
    conversion_.models.erase(conversion_.models.begin() + index);
  }

  bool ReadModel(size_t index) {
    ConvertedModel& model = conversion_.models[index];
    const auto exists = [&](const std::string& file) { return conversion_.files.contains(file); };
    try {
      steps_.push_back(run::MakeStep(
          project::Model::Parse(model.file, model.text, library_, exists), library_.connections));
      model.name = NameAsSql(steps_.back().model.name);
      return true;
    } catch (const UsageError& error) {
      Lose(index, error);
      return false;
    }
  }

  // Loses a model that shares a name or closes a cycle, if there is one.
  bool HasSoundGraph() {
    std::vector<project::Graph::Node> nodes;
    nodes.reserve(steps_.size());
    for (const run::Step& step : steps_) {
      nodes.push_back({&step.model, step.Inputs()});
    }
    try {
      names_ = project::Graph(nodes).Names();
      return true;
    } catch (const UsageError& error) {
      const auto blamed = std::ranges::find_if(steps_, [&](const run::Step& step) {
        return std::string_view(error.what()).starts_with(step.model.place.file + ":");
      });
      if (blamed == steps_.end()) {
        throw;
      }
      Lose(blamed - steps_.begin(), error);
      steps_.erase(blamed);
      return false;
    }
  }

  bool IsListed(const std::string& text) const {
    return std::ranges::any_of(conversion_.notes, [&](const Note& note) {
      return ReplaceAll(Lower(note.problem), "\"", "").find(Lower(text)) != std::string::npos;
    });
  }

  void ListInputs(const run::Step& step, const Place& place) {
    for (const engine::TableUse& input : step.Inputs()) {
      const std::string name = engine::DisplayName(input.name);
      const auto is_it = [&](const LostModel& model) {
        return EqualsIgnoreCase(model.name, NameAsSql(input.name));
      };
      if (!ContainsIgnoreCase(names_, name) && std::ranges::none_of(conversion_.lost, is_it) &&
          !IsListed(Join(input.name, ".") + " ")) {
        conversion_.List(place,
                         fmt::format("{} is no model, so it is read as the Delta table of that "
                                     "name in the warehouse",
                                     name),
                         "Put that table there, or add a model of that name that loads it");
      }
    }
    for (const std::string& path : step.model.facts.files) {
      if (!path.starts_with('/') && !path.starts_with('{') && !storage::IsUrl(path) &&
          !destination_.Has(path) && !IsListed("'" + path + "'")) {
        conversion_.List(place, fmt::format("The path '{}' now starts at the silt project", path),
                         "Copy the files there, or mend the path");
      }
    }
  }

  // The converted models that read `name`, directly or through others.
  std::vector<std::string> Dependants(const std::string& name) const {
    std::vector<std::string> names = {name};
    for (size_t i = 0; i < names.size(); ++i) {
      const auto is_it = [&](const engine::TableUse& input) {
        return EqualsIgnoreCase(NameAsSql(input.name), names[i]);
      };
      for (const run::Step& step : steps_) {
        const std::string reader = NameAsSql(step.model.name);
        if (!ContainsIgnoreCase(names, reader) && std::ranges::any_of(step.Inputs(), is_it)) {
          names.push_back(reader);
        }
      }
    }
    return {names.begin() + 1, names.end()};
  }

  void ListLost(const LostModel& model) {
    const std::string copy = CopyPath(model.file);
    conversion_.files[copy] = original_.Bytes(model.file);
    std::string remedy = fmt::format("{}. Its file is copied to {}", model.reason.remedy, copy);
    const std::vector<std::string> dependants = Dependants(model.name);
    if (!dependants.empty() && !ContainsIgnoreCase(names_, model.name)) {
      // With no model of that name, silt could take it for a misspelling, which stops them all.
      const std::string file =
          fmt::format("models/unconverted/{}.sql", storage::PercentEncode(model.name, "._"));
      conversion_.files[file] = fmt::format(
          "MODEL (name {}, kind FULL);\nSELECT * FROM range(error({})::BIGINT);\n", model.name,
          engine::QuoteText(fmt::format("this file stands in for {}. Replace it.", copy)));
      remedy += fmt::format(". Until you replace its stand-in {}, these are skipped: {}", file,
                            Join(dependants, ", "));
    }
    conversion_.List(
        model.reason.place,
        fmt::format("{} is not converted: {}", model.name.empty() ? "This model" : model.name,
                    model.reason.problem),
        remedy);
  }

  const ProjectFolder& original_;
  const ProjectFolder& destination_;
  Conversion& conversion_;
  project::Library library_;
  // One for each of the conversion's models, once they are read.
  std::vector<run::Step> steps_;
  std::vector<std::string> names_;
};

}  // namespace

void Review(const ProjectFolder& original, const ProjectFolder& destination,
            Conversion& conversion) {
  Reviewer(original, destination, conversion).Run();
  const auto key = [](const Note& note) {
    return std::tie(note.place.file, note.place.line, note.problem);
  };
  std::ranges::stable_sort(conversion.notes, {}, key);
  const auto repeats = std::ranges::unique(conversion.notes, {}, key);
  conversion.notes.erase(repeats.begin(), repeats.end());
}

}  // namespace silt::importers
