#pragma once

#include <string>
#include <vector>

#include "table/change.h"

namespace silt::spark {

// A place as Hadoop's file systems spell it.
std::string HadoopPath(const std::string& path);

// Short-lived Delta tables through which rows pass between silt and Spark. They lie in the model's
// own folder, which both can reach, and are removed with this object.
class Staging {
 public:
  Staging(engine::Session& session, lake::TablePtr target)
      : session_(session), target_(std::move(target)) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // A place with no table yet.
  lake::TablePtr Reserve();
  // An empty table that takes rows as the change's would.
  lake::TablePtr Like(table::Change& change);
  lake::TablePtr Empty(const schema::Schema& columns);
  // Whether Mirror can stand for this scan.
  static bool CanMirror(const engine::ScanSpec& scan);
  // A table that names the scan's files where they lie.
  lake::TablePtr Mirror(const engine::ScanSpec& scan);
  // A table with the rows of a query, which silt runs.
  lake::TablePtr Fill(const std::string& query);

  // Makes the files that Spark has added to a table from Like a part of the change. `updated` is
  // the version with the new states of superseded rows, if there is one. Returns the rows' number.
  int64_t Adopt(table::Change& change, const lake::TablePtr& staged,
                std::optional<int64_t> updated);

 private:
  lake::TablePtr Create(lake::Metadata metadata, std::vector<schema::DataFile> files);

  engine::Session& session_;
  lake::TablePtr target_;
  std::vector<std::string> folders_;
};

}  // namespace silt::spark
