#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/analysis/query_facts.h"
#include "project/options.h"
#include "project/variables.h"

namespace silt::project {

// A statement of a project's file.
struct Piece {
  std::string text;
  Place place;
};

// The statements of `text`, which begins at `start`.
std::vector<Piece> SplitPieces(std::string_view text, const Place& start);
// The paths of the files with this ending below `folder`, from the project's folder, sorted.
std::vector<std::string> FindFiles(storage::Storage& storage, const Config& config,
                                   const std::string& folder, std::string_view ending);
// Without a byte order mark.
std::string ReadProjectFile(storage::Storage& storage, const Config& config,
                            const std::string& file);

// Runs `read`, and gives an engine::SqlError from it the place that it has in a text at `start`.
template <typename Read>
auto AtPlace(const Place& start, const Read& read) {
  try {
    return read();
  } catch (const engine::SqlError& error) {
    Place{start.file, start.line + error.line() - 1}.Fail(error.what());
  }
}

// AUDIT (name x); and the query after it.
struct AuditDefinition {
  Piece query;
  bool is_blocking = true;
  std::map<std::string, std::string> defaults;
};
using AuditDefinitions = std::map<std::string, AuditDefinition>;

// Moves the audits among `pieces` into `audits`.
void TakeAudits(std::vector<Piece>& pieces, AuditDefinitions& audits);

// What all models of a project can use: its variables, connections, macros/*.sql and audits/*.sql.
// Names are in lower case.
struct Library {
  struct Macro {
    std::string statement;
    Place place;
    engine::QueryFacts facts;
  };

  Scope scope;
  std::map<std::string, Macro> macros;
  AuditDefinitions audits;
  Connections connections;
  std::string iceberg;  // See Config.
  std::vector<std::string> catalogs;

  // Throws UsageError.
  static Library Load(storage::Storage& storage, const Config& config);

  // Adds to a query's facts those of the macros that it calls, as if they stood on `line`.
  void IncludeMacros(engine::QueryFacts& facts, int line) const;
};

}  // namespace silt::project
