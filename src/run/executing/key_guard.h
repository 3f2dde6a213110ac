#pragma once

#include <map>
#include <set>
#include <string>

#include "run/executing/batch_writer.h"

namespace silt::run {

// Holds a batch to one rule: the source values that a row's key and order are made from must be
// known, and must mean what they meant in earlier batches. Otherwise rows would merge, split, or
// count as the oldest.
class KeyGuard {
 public:
  // `rows` is the model's query over the batch.
  KeyGuard(engine::Session& session, const Step& step, const BatchWriter& writer,
           const kinds::Rows& rows);

  // Throws if a column that a key spells out has another type than in `types`. Returns what to
  // keep for the next batch.
  Json CheckTypes(const Json& types) const;
  // For Rows::on_null. It tells of a rescued value before the rows that share a NULL key would.
  void NoteNull(const std::string& output);
  // Throws if a row's key or order comes from a value that was rescued, or that its record lacks.
  void CheckValues(const sources::BatchEnd& end) const;

 private:
  void CheckRescued(const std::string& output) const;
  void CheckPresent(const std::string& key, const sources::Absence& absence) const;

  engine::Session& session_;
  const Step& step_;
  const BatchWriter& writer_;
  project::Bindings bindings_;
  schema::Schema columns_;  // Those of the source.
  std::map<std::string, engine::ColumnOrigin> origins_;
  std::set<std::string> with_nulls_;
};

// What each output of the model's query is made from, by its name in lower case. `columns` are
// those of `bindings.source`.
std::map<std::string, engine::ColumnOrigin> TraceOutputs(engine::Session& session, const Step& step,
                                                         project::Bindings bindings,
                                                         const schema::Schema& columns);

}  // namespace silt::run
