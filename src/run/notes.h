#pragma once

#include <optional>
#include <string>

#include "run/workspace.h"

namespace silt::run {

// A small text about a model, kept outside its table. Losing it only causes work to be done again.
class Note {
 public:
  Note(Workspace& workspace, const engine::TableName& model, std::string_view topic);
  // The warehouse's own, also in a branch.
  static Note InWarehouse(Workspace& workspace, const engine::TableName& model,
                          std::string_view topic);

  // Null if there is none, or if it is damaged.
  Json Read() const;
  void Write(const Json& value) const;
  void Remove() const;

 private:
  storage::Storage& storage_;
  std::string path_;
};

// It only saves work. What keeps racing runs right is the commit. Throws BusyError, also
// while a pending promotion has the model.
std::unique_ptr<storage::Lock> LockModel(Workspace& workspace, const engine::TableName& model);

}  // namespace silt::run
