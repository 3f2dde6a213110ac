#include "table/identity.h"

#include "base/error.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "schema/column_mapping.h"

namespace silt::table {
namespace {

int64_t IdentityStep(const schema::Field& column) {
  const int64_t step = column.metadata.value(schema::kIdentityStepKey, int64_t{1});
  if (step == 0) {
    throw Error("the identity column {} has a step of 0", column.name);
  }
  return step;
}

// The value before the next one. Another writer's mark need not be one of the series.
__int128 LastIdentity(const schema::Field& column) {
  const __int128 start = column.metadata.at(schema::kIdentityStartKey).get<int64_t>();
  const int64_t step = IdentityStep(column);
  const auto mark = Member<int64_t>(column.metadata, schema::kIdentityMarkKey);
  const bool has_begun = mark && (step > 0 ? *mark >= start : *mark <= start);
  return has_begun ? start + ((*mark - start) / step * step) : start - step;
}

std::string ReplacingIdentities(const schema::Schema& schema, const std::string& query,
                                const std::function<std::string(const schema::Field&)>& value_of) {
  std::vector<std::string> values;
  for (const schema::Field& column : schema | std::views::filter(IsIdentity)) {
    values.push_back(value_of(column) + " AS " + engine::QuoteName(column.name));
  }
  return fmt::format("SELECT * REPLACE ({}) FROM {}", Join(values, ", "), engine::Enclose(query));
}

}  // namespace

bool IsIdentity(const schema::Field& column) {
  return column.metadata.contains(schema::kIdentityStartKey);
}

std::string WithNewIdentities(const schema::Schema& schema, const std::string& query) {
  return ReplacingIdentities(schema, query, [](const schema::Field& column) {
    const std::string name = engine::QuoteName(column.name);
    const std::string refusal = fmt::format(
        "error({})", engine::QuoteText(fmt::format(
                         "{} is GENERATED ALWAYS AS IDENTITY, so it takes no value. Leave it out.",
                         column.name)));
    return fmt::format(
        "CASE WHEN {} IS NULL THEN (({})::HUGEINT + ({})::HUGEINT * row_number() OVER ())::BIGINT "
        "ELSE {} END",
        name, LastIdentity(column), IdentityStep(column),
        column.metadata.value(schema::kIdentityExplicitKey, false) ? name : refusal);
  });
}

std::string WithKeptIdentities(const schema::Schema& schema, const std::string& query) {
  return ReplacingIdentities(schema, query, [](const schema::Field& column) {
    return fmt::format(
        "CASE WHEN {0} IS NULL THEN error({1}) ELSE {0} END", engine::QuoteName(column.name),
        engine::QuoteText(fmt::format(
            "an updated row would lose its value of the identity column {}. Update it with MERGE.",
            column.name)));
  });
}

void AdvanceIdentities(schema::Schema& schema, int64_t row_count) {
  for (schema::Field& column : schema | std::views::filter(IsIdentity)) {
    const __int128 mark = LastIdentity(column) + (__int128{IdentityStep(column)} * row_count);
    if (mark > INT64_MAX || mark < INT64_MIN) {
      throw Error("the identity column {} has run out of values", column.name);
    }
    column.metadata[schema::kIdentityMarkKey] = static_cast<int64_t>(mark);
  }
}

void KeepIdentityMarks(schema::Schema& earlier, const schema::Schema& current) {
  for (schema::Field& column : earlier | std::views::filter(IsIdentity)) {
    const auto stored_name = [](const schema::Field& field) {
      return schema::PhysicalName(field, schema::ColumnMapping::kName);
    };
    const auto now = std::ranges::find(current, stored_name(column), stored_name);
    if (now != current.end() && IsIdentity(*now) &&
        (LastIdentity(*now) - LastIdentity(column)) * (IdentityStep(column) > 0 ? 1 : -1) > 0) {
      column.metadata[schema::kIdentityMarkKey] = static_cast<int64_t>(LastIdentity(*now));
    }
  }
}

}  // namespace silt::table
