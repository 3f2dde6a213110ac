#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "project/options.h"
#include "project/variables.h"
#include "storage/storage.h"

// What an importer reads, and what it hands to the writer.
namespace silt::importers {

// A line of the original project.
using project::Place;

// Something that was left out or whose meaning changes. Both texts are sentences without a stop.
struct Note {
  Place place;
  std::string problem;
  std::string remedy;
};

// Ends the conversion of one model, test or audit.
class Unconvertible : public Error {
 public:
  Unconvertible(Place place, std::string problem, std::string remedy)
      : Error("{}: {}. {}.", place.ToString(), problem, remedy),
        note_{std::move(place), std::move(problem), std::move(remedy)} {}

  const Note& note() const { return note_; }

 private:
  Note note_;
};

// A project's files, by their paths within it.
class ProjectFolder {
 public:
  ProjectFolder(storage::Storage& storage, std::string folder)
      : storage_(storage), folder_(std::move(folder)) {}

  const std::string& folder() const { return folder_; }
  bool Has(std::string_view file) const;
  std::string Bytes(std::string_view file) const;
  // Without a byte order mark, and with \n for line ends.
  std::string Text(std::string_view file) const;
  // The files below `folder` that have one of the endings, sorted. Leaves out hidden ones.
  std::vector<std::string> Files(std::string_view folder,
                                 const std::vector<std::string>& endings) const;

 private:
  storage::Storage& storage_;
  std::string folder_;
};

struct ConvertedModel {
  std::string name;  // As SQL.
  Place origin;
  std::string file;
  std::string text;
};

struct LostModel {
  std::string name;  // As SQL, or empty if it is not known.
  std::string file;
  Note reason;
};

struct Variable {
  std::string value;
  bool is_text = true;

  bool operator==(const Variable&) const = default;
};
using Variables = std::map<std::string, Variable>;

struct Conversion {
  std::string name;
  Variables variables;
  std::map<std::string, Variables> environments;
  std::vector<ConvertedModel> models;
  std::vector<LostModel> lost;
  // Seeds, audits and the contents of unconverted/.
  std::map<std::string, std::string> files;
  std::vector<Note> notes;
  std::set<std::string> said_once;

  void List(const Place& place, std::string problem, std::string remedy);
  // For what holds for many models alike: only the first place is listed.
  void ListOnce(const Place& place, std::string problem, std::string remedy);
  // Numbers the file if another model has taken its path.
  void Add(ConvertedModel model);
  // The variables as silt will see them, with a stand-in for each value from the environment.
  project::Scope TrialScope() const;
};

}  // namespace silt::importers
