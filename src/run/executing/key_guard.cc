#include "run/executing/key_guard.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/rescued.h"

namespace silt::run {
namespace {

const schema::DataType* TypeAt(const schema::Schema& columns,
                               const std::vector<std::string>& path) {
  const schema::Field* field = schema::FindField(columns, path[0]);
  for (size_t i = 1; i < path.size() && field != nullptr; ++i) {
    const schema::Schema& children = field->type.children;
    field = path[i] == engine::SourceValue::kAnyElement && !children.empty()
                ? &children.back()
                : schema::FindField(children, path[i]);
  }
  return field != nullptr ? &field->type : nullptr;
}

// Types with the same name here give a value the same text.
std::string SpellingOf(const schema::DataType& type) {
  return type.IsInteger() || (type.id == schema::TypeId::kDecimal && type.scale == 0)
             ? "whole numbers"
         : type.id == schema::TypeId::kDecimal ? fmt::format("numbers with {} decimals", type.scale)
                                               : engine::SqlType(type);
}

}  // namespace

std::map<std::string, engine::ColumnOrigin> TraceOutputs(engine::Session& session, const Step& step,
                                                         project::Bindings bindings,
                                                         const schema::Schema& columns) {
  const engine::Relation source = session.StandIn(bindings.source, columns);
  bindings.source = source.sql();
  const std::string query = project::ExpandBatchMacros(step.model.query, bindings);
  const std::vector<engine::ColumnOrigin> traced = session.TraceColumns(query);
  std::map<std::string, engine::ColumnOrigin> origins;
  const schema::Schema outputs = traced.empty() ? columns : session.Describe(query);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string name = Lower(outputs[i].name);
    origins[name] = traced.empty() ? engine::ColumnOrigin::Itself(name) : traced[i];
  }
  return origins;
}

KeyGuard::KeyGuard(engine::Session& session, const Step& step, const BatchWriter& writer,
                   const kinds::Rows& rows)
    : session_(session), step_(step), writer_(writer), bindings_(rows.bindings) {
  const project::KindTraits traits = step.kind->traits();
  if (bindings_.source.empty() || (!traits.is_keyed() && !traits.replaces_groups())) {
    return;
  }
  columns_ = session.Describe("FROM " + bindings_.source);
  auto all = TraceOutputs(session, step, bindings_, columns_);
  for (const auto& outputs : {step.kind->key_columns(), step.kind->order_columns()}) {
    for (const std::string& output : outputs) {
      origins_[Lower(output)] = all[Lower(output)];
    }
  }
}

Json KeyGuard::CheckTypes(const Json& types) const {
  Json next;
  for (const std::string& key :
       origins_.empty() ? std::vector<std::string>() : step_.kind->key_columns()) {
    for (const engine::SourceValue& value : origins_.at(Lower(key)).values) {
      const schema::DataType* type = TypeAt(columns_, value.path);
      if (!value.is_spelled || type == nullptr || type->Contains(schema::TypeId::kVoid)) {
        continue;
      }
      const std::string name = Join(value.path, ".");
      const std::string now = next[name] = SpellingOf(*type);
      const std::string before = Member<std::string>(types, name.c_str()).value_or(now);
      // Text keeps the digits of a whole number as they are.
      if (before != now && !(before == "whole numbers" && type->id == schema::TypeId::kString)) {
        throw Error(
            "the key {0} is made from the text of {1}, which has held {2} and now holds {3}, so "
            "the same value would give another key. CAST {1} to its old type in the query, keep it "
            "as text with schema_hints ({1} VARCHAR), or rebuild the model with --full-refresh.",
            key, name, before, now);
      }
    }
  }
  return next;
}

void KeyGuard::NoteNull(const std::string& output) {
  if (origins_.contains(Lower(output)) && with_nulls_.insert(Lower(output)).second) {
    CheckRescued(Lower(output));
  }
}

void KeyGuard::CheckValues(const sources::BatchEnd& end) const {
  // Sources that parse records count them. Others may pass them on from a table.
  const bool may_hold_rescued =
      end.counts.rescued > 0 || (step_.source && !step_.source->inputs().empty());
  for (const auto& [output, origin] : origins_) {
    if (may_hold_rescued && !with_nulls_.contains(output)) {
      CheckRescued(output);
    }
    if (with_nulls_.contains(output) && ContainsIgnoreCase(step_.kind->key_columns(), output)) {
      std::ranges::for_each(end.absences, std::bind_front(&KeyGuard::CheckPresent, this, output));
    }
  }
}

void KeyGuard::CheckRescued(const std::string& output) const {
  const std::string& source = bindings_.source;
  for (const table::RescuedRows& found :
       table::FindRescued(session_, columns_, source, origins_.at(output).values)) {
    const bool has_metadata = session_.HiddenMetadata(source, columns_).has_value();
    std::vector<engine::Relation> held;
    const auto output_of = [&](const std::string& condition) {
      project::Bindings bindings = bindings_;
      held.push_back(
          session_.AsSource({fmt::format("SELECT *{} FROM {} WHERE {}",
                                         has_metadata ? ", _metadata" : "", source, condition)},
                            columns_, has_metadata));
      bindings.source = held.back().sql();
      return engine::Enclose(writer_.Bind(bindings).query);
    };
    // What the query gives without any rows does not come from these.
    if (session_.QueryInteger(fmt::format("SELECT 1 FROM ({} EXCEPT ALL {}) LIMIT 1",
                                          output_of(found.condition), output_of("false"))) != 0) {
      throw Error(
          "the kind needs {}, and a value that it comes from does not fit the column {}: {}. Fix "
          "the record, or leave it out with a WHERE that asks for the value, or {}.",
          output, found.column, found.Examples(session_, source), found.remedy);
    }
  }
}

// Writers that leave out NULLs make one part of a key absent from some records.
void KeyGuard::CheckPresent(const std::string& key, const sources::Absence& absence) const {
  const auto is_absent = [&](const engine::SourceValue& value) {
    return value.path.size() >= absence.path.size() &&
           std::equal(absence.path.begin(), absence.path.end(), value.path.begin());
  };
  const bool is_whole_file = absence.is_whole_part && step_.source_traits().reads_files;
  if ((is_whole_file || step_.kind->key_columns().size() == 1) &&
      std::ranges::any_of(origins_.at(key).values, is_absent)) {
    throw Error(
        "{0} has no column {1}, from which the key {2} is made, so its rows would share the key "
        "NULL. Fix the input or, if the column was renamed, take both names with coalesce({1}, "
        "...), or leave such rows out with WHERE {1} IS NOT NULL.",
        absence.place, Join(absence.path, "."), key);
  }
}

}  // namespace silt::run
