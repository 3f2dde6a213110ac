#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "run/upkeep/tables.h"
#include "table/garbage.h"

namespace silt::run {

// Removes every trace of the rows and values that some tables no longer hold. It changes no row of
// a model, and leaves every model able to go on from where it was. After a crash or a failure, the
// same purge again finishes the work.
class Purge {
 public:
  struct History {
    std::string table;
    int64_t versions = 0;
    int64_t since_ms = 0;
  };

  // Writes nothing. Throws if one of the tables cannot be purged.
  Purge(Workspace& workspace, const std::vector<std::string>& selectors);

  // What it gives up.
  const std::vector<History>& histories() const { return histories_; }
  const std::set<std::string>& branches() const { return branch_names_; }
  // The models that have yet to read some of that, and so are run first.
  const std::set<std::string>& lagging_models() const { return lagging_; }
  // Those whose errors it erases.
  const std::set<std::string>& models() const { return selection_.models; }

  // Returns what it has deleted of the tables' files.
  table::FileTally Run();
  // The rows that Run has taken out of quarantines and waits, each as a sentence.
  const std::vector<std::string>& removals() const { return removals_; }
  // Where erased values may still lie, each as a sentence. Run adds to them.
  const std::vector<std::string>& out_of_reach() const { return out_of_reach_; }

 private:
  void FindReaders();
  void Survey(const ProjectTable& entry);
  void CheckNoRebuild(const Step& step) const;
  void CheckNotEdited(const Step& step) const;
  bool IsSelected(const engine::TableName& name) const;
  bool Lags(const Step& reader, const lake::Snapshot& latest) const;
  void NameFirstBuilds(const Step& step);
  void NameOwnerlessFirstBuilds();
  void NameNeighbours(const ProjectTable& entry, const lake::Snapshot& latest);
  void NameInputs(const Step& step);
  void PurgeRejects(const ProjectTable& quarantine);
  void BringReadersTo(const ProjectTable& entry, const lake::Snapshot& fence);
  std::vector<std::unique_ptr<storage::Lock>> HoldFirstBuilds(const ProjectTable& entry);
  table::FileTally PurgeTable(const ProjectTable& entry);
  void PurgeState(const Step& step, table::Change& change, table::Progress& progress);
  void Leave(std::string sentence);
  void MoveCursors(const engine::TableName& reader, const lake::Snapshot& fence);
  void CatchUp(const Step& reader);

  Workspace& workspace_;
  engine::Session& session_;
  engine::Warehouse& warehouse_;
  TableSelection selection_;
  // By the root of each table, the stored models that read it, each after those that it reads.
  std::map<std::string, std::vector<const Step*>> readers_;
  std::map<std::string, std::vector<const Step*>> unbuilt_readers_;  // Those without a table.
  std::vector<Branch> branches_;
  std::set<std::string> branch_names_;
  std::vector<History> histories_;
  // By the id of each table, those that a model outside the project has made from it.
  std::map<std::string, std::set<engine::TableName>> foreign_readers_;
  std::vector<std::string> removals_;
  std::set<std::string> lagging_;
  std::vector<std::string> out_of_reach_;
};

}  // namespace silt::run
