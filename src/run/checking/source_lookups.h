#pragma once

#include <map>
#include <string>

#include "engine/analysis/join_trace.h"
#include "run/workspace.h"

namespace silt::run {

// Where the model's query looks the rows of @source up in other tables. Lines are those of its
// file.
engine::JoinTrace FindLookups(const project::Model& model);

// What becomes of given rows of the source there. Rows are passed as SQL to follow FROM, with the
// source's columns, and with _metadata as a plain one.
class SourceLookups {
 public:
  // Each is a table of engine::kRowIdColumn.
  struct Fates {
    engine::Relation waiting;  // Turned away, with no output.
    engine::Relation partial;  // With output from some parts, while others were turned away.
    engine::Relation emitted;
  };

  // `columns` end in _metadata if `has_metadata`.
  SourceLookups(engine::Session& session, const Step& step, project::Bindings bindings,
                schema::Schema columns, bool has_metadata);

  const schema::Schema& columns() const { return columns_; }
  bool has_metadata() const { return has_metadata_; }
  // For a source as a feed gives it.
  std::string WithMetadata(const std::string& source) const;
  // The other way round.
  engine::Relation AsSource(const std::string& rows, bool with_ids) const;

  // It needs no ids, and holds no copy of the rows.
  bool TurnsAnyAway(const std::string& rows) const;
  // The rows must have ids.
  Fates Follow(const std::string& rows) const;
  std::map<std::string, engine::ColumnOrigin> TraceOutputs() const;

 private:
  engine::JoinTrace Trace(const engine::Relation& source) const;
  schema::Schema VisibleColumns() const;

  engine::Session& session_;
  const Step& step_;
  project::Bindings bindings_;
  schema::Schema columns_;
  bool has_metadata_;
};

}  // namespace silt::run
