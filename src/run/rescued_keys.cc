#include "run/rescued_keys.h"

#include "base/strings.h"
#include "engine/quote.h"
#include "run/removals.h"
#include "table/keys.h"

namespace silt::run {
namespace {

bool HasHiddenMetadata(const SourceBatch& batch, const delta::Schema& columns) {
  try {
    batch.engine.Describe("SELECT _metadata FROM " + batch.bindings.source);
    return delta::FindField(columns, "_metadata") == nullptr;
  } catch (const engine::SqlError&) {
    return false;
  }
}

// Whether the query makes a row that meets `is_harmed` of the rows of @source that are `suspect`.
bool LetsThrough(const SourceBatch& batch, const delta::Schema& columns, const std::string& suspect,
                 const std::string& is_harmed) {
  const bool has_metadata = HasHiddenMetadata(batch, columns);
  const engine::Relation suspects = batch.engine.AsSource(
      {fmt::format("SELECT *{} FROM {} WHERE {}", has_metadata ? ", _metadata" : "",
                   batch.bindings.source, suspect)},
      columns, has_metadata);
  project::Bindings bindings = batch.bindings;
  bindings.source = suspects.sql();
  return batch.engine.QueryInteger(fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 1",
                                               engine::Enclose(batch.writer.Bind(bindings).query),
                                               is_harmed)) != 0;
}

void RefuseRescued(const SourceBatch& batch, const std::string& output, table::Namesakes namesakes,
                   const std::string& is_harmed) {
  const std::string& source = batch.bindings.source;
  if (source.empty()) {
    return;
  }
  const delta::Schema columns = batch.engine.Describe("FROM " + source);
  for (const table::RescuedValue& found : table::FindRescued(
           batch.engine, SourceColumnsOf(batch.step.model, {output}), columns, source, namesakes)) {
    if (LetsThrough(batch, columns, found.condition, is_harmed)) {
      throw Error(
          "the kind needs {0}, and a value of it does not fit its column: {1}. Mend the record, "
          "leave such rows out with WHERE {0} IS NOT NULL, or give it another type with "
          "schema_hints where it is loaded, and rebuild with --full-refresh.",
          found.column, found.excerpt);
    }
  }
}

}  // namespace

void RefuseRescuedOutput(const SourceBatch& batch, const std::string& output) {
  RefuseRescued(batch, output, table::Namesakes::kAll, engine::QuoteName(output) + " IS NULL");
}

void RefuseRescuedInComputedKeys(const SourceBatch& batch) {
  const kinds::Traits traits = batch.step.kind->traits();
  for (const std::string& key : batch.step.kind->sort_columns()) {
    if ((traits.is_keyed || traits.replaces_groups) && IsComputed(batch.step.model, key)) {
      RefuseRescued(batch, key, table::Namesakes::kOutermost, "true");
    }
  }
}

}  // namespace silt::run
