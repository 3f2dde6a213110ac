#include "table/exact_cast.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/place.h"

namespace silt::table {
namespace {

using schema::DataType;
using schema::TypeId;

bool IsExactNumber(const DataType& type) {
  return type.IsInteger() || type.id == TypeId::kDecimal;
}

// Null if the cast keeps every value, or fails by itself where it does not.
Place::Condition ChangeTest(const DataType& from, const DataType& to, Rounding rounding) {
  constexpr int kDigitsOfDouble = 15;
  constexpr int kMostScaleOfAmount = 9;
  const std::string source = engine::SqlType(from);
  const std::string target = engine::SqlType(to);
  const bool is_short = from.id == TypeId::kDecimal && from.precision <= kDigitsOfDouble;
  if (schema::SameType(from, to) || schema::IsWidening(from, to) ||
      (is_short && to.id == TypeId::kDouble)) {
    return nullptr;
  }
  if (IsExactNumber(from) && to.IsFloating()) {
    if (rounding == Rounding::kAsInSql &&
        from.scale > (to.id == TypeId::kDouble ? kMostScaleOfAmount : 0)) {
      return nullptr;
    }
    // 19.99 comes back only by way of its shortest text, and 2^60 only without that.
    return [=](const std::string& value) {
      return fmt::format(
          "CASE WHEN {3} THEN false ELSE TRY_CAST({0}::VARCHAR::{2}::VARCHAR AS {1}) IS DISTINCT "
          "FROM {0} END",
          value, source, target,
          from.scale > 0 ? "false"
                         : fmt::format("TRY_CAST({0}::{2} AS {1}) = {0}", value, source, target));
    };
  }
  if (rounding == Rounding::kAsInSql) {
    return nullptr;
  }
  if (from.id == TypeId::kString && IsExactNumber(to)) {
    return [=](const std::string& value) {
      return fmt::format("{0}::{1}::VARCHAR::DOUBLE <> TRY_CAST({0} AS DOUBLE)", value, target);
    };
  }
  if (from.IsNumber() && (to.IsNumber() || to.id == TypeId::kBoolean)) {
    return [=](const std::string& value) {
      return fmt::format("TRY_CAST({0}::{2}{3} AS {1}) IS DISTINCT FROM {0}", value, source, target,
                         to.id == TypeId::kBoolean ? "" : "::VARCHAR");
    };
  }
  if ((from.IsTimestamp() || from.id == TypeId::kString) && to.id == TypeId::kDate) {
    return [](const std::string& value) {
      return fmt::format("{0}::DATE::TIMESTAMP <> TRY_CAST({0} AS TIMESTAMP)", value);
    };
  }
  return nullptr;
}

void CollectChangeTests(const DataType& from, const DataType& to, const Place& place,
                        Rounding rounding, std::vector<std::string>& tests) {
  if (!from.IsNested() && !to.IsNested()) {
    if (const Place::Condition test = ChangeTest(from, to, rounding)) {
      tests.push_back(place.Any(test));
    }
  }
  for (size_t i = 0; i < from.children.size() && from.id == to.id; ++i) {
    if (const schema::Field* kept = schema::FindField(to.children, from.children[i].name)) {
      CollectChangeTests(from.children[i].type, kept->type, place.Child(from, i), rounding, tests);
    }
  }
}

}  // namespace

std::string UnlessChangedByCast(const std::string& value, const DataType& from,
                                const schema::Field& column, Rounding rounding) {
  std::vector<std::string> tests;
  CollectChangeTests(from, column.type, Place(column.name, value), rounding, tests);
  if (tests.empty()) {
    return value;
  }
  const std::string type = engine::SqlType(column.type);
  return fmt::format(
      "CASE WHEN {} THEN error({} || left({}::VARCHAR, 80) || {}) ELSE {} END", Join(tests, " OR "),
      engine::QuoteText(fmt::format("the column {} is {}, which cannot hold ", column.name, type)),
      value,
      engine::QuoteText(fmt::format(" exactly. CAST it AS {} to round it, or give the table the "
                                    "wider type: for a model, with --full-refresh.",
                                    type)),
      value);
}

}  // namespace silt::table
