#include "run/rescued_keys.h"

#include "base/strings.h"
#include "engine/quote.h"
#include "run/removals.h"
#include "table/rescued.h"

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

}  // namespace

void RefuseRescuedOutput(const SourceBatch& batch, const std::string& output) {
  const std::string& source = batch.bindings.source;
  const std::vector<std::string> named = SourceColumnsOf(batch.step.model, {output});
  // One that reads the rescued values has been seen to.
  if (source.empty() || ContainsIgnoreCase(named, table::kRescuedColumn)) {
    return;
  }
  const delta::Schema columns = batch.engine.Describe("FROM " + source);
  const bool has_metadata = HasHiddenMetadata(batch, columns);
  const auto derive = [&](const std::string& rows) {
    const engine::Relation some = batch.engine.AsSource({"FROM " + rows}, columns, has_metadata);
    project::Bindings bindings = batch.bindings;
    bindings.source = some.sql();
    return batch.engine.Materialize(
        fmt::format("SELECT {} FROM {}", engine::QuoteName(output),
                    engine::Enclose(batch.writer.Bind(bindings).query)));
  };
  if (const auto found = table::FindRescued(
          batch.engine, columns,
          has_metadata ? fmt::format("(SELECT *, _metadata FROM {})", source) : source, derive,
          named)) {
    throw Error(
        "the kind needs {}, and a value that it comes from does not fit the column {}: {}. Mend "
        "the record, or leave it out with a WHERE that asks for the value, or {}.",
        output, found->column, found->examples, found->remedy);
  }
}

void RefuseRescuedInComputedKeys(const SourceBatch& batch) {
  const kinds::Kind& kind = *batch.step.kind;
  if (!kind.traits().is_keyed && !kind.traits().replaces_groups) {
    return;
  }
  for (const auto& outputs : {kind.sort_columns(), kind.order_columns()}) {
    for (const std::string& output : outputs) {
      if (IsComputed(batch.step.model, output)) {
        RefuseRescuedOutput(batch, output);
      }
    }
  }
}

}  // namespace silt::run
