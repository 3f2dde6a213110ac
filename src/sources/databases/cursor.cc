#include "sources/databases/cursor.h"

#include "base/clock.h"
#include "base/strings.h"

namespace silt::sources::databases {
namespace {

// SQLite's come in quotes.
std::string Unquoted(std::string text) {
  std::erase(text, '\'');
  return text;
}

}  // namespace

bool Cursor::IsReordered(size_t index, const CursorValue& model) const {
  return index < model.size() && ParseIsoTime(Unquoted(model[index])) &&
         client_.InOrder(columns_[index], "", false);
}

std::string Cursor::Ordered(size_t index, const CursorValue& model, bool is_literal) const {
  const Column& column = columns_[index];
  const std::string value =
      is_literal ? client_.QuoteValue(column, model[index]) : client_.QuoteName(column.name);
  return IsReordered(index, model) ? *client_.InOrder(column, value, is_literal) : value;
}

std::string Cursor::IsNull() const {
  std::vector<std::string> tests;
  for (const Column& column : columns_) {
    tests.push_back(client_.IsNull(column));
  }
  return Join(tests, " OR ");
}

std::string Cursor::Compare(std::string_view comparison, const CursorValue& value) const {
  if (value.empty()) {
    return "1 = 1";
  }
  std::vector<std::string> names;
  std::vector<std::string> literals;
  for (size_t i = 0; i < value.size(); ++i) {
    names.push_back(Ordered(i, value, false));
    literals.push_back(Ordered(i, value, true));
  }
  // The first test lets any database use an index. No zone is more than a day from UTC.
  const bool is_above = comparison.starts_with('>');
  const std::string bound =
      IsReordered(0, value)
          ? FormatDate(FloorDivide(*AsTime(value), kMicrosPerDay) + (is_above ? -1 : 2))
          : value[0];
  return fmt::format("{} {}= {} AND ({}) {} ({})", client_.QuoteName(columns_[0].name),
                     comparison[0], client_.QuoteValue(columns_[0], bound), Join(names, ", "),
                     comparison, Join(literals, ", "));
}

std::string Cursor::Descending(const std::string& condition) const {
  return Rows(condition, {});
}

std::string Cursor::Rows(const std::string& condition, const CursorValue& model) const {
  std::vector<std::string> order;
  order.reserve(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) {
    order.push_back(Ordered(i, model, false) + " DESC");
  }
  const schema::DataType& type = columns_[0].type;
  const bool may_be_infinite = client_.product() == Client::Product::kPostgres &&
                               (type.IsTimestamp() || type.id == schema::TypeId::kDate);
  return fmt::format(
      " FROM {} WHERE {} AND NOT ({}){} ORDER BY {}", origin_.sql, condition, IsNull(),
      may_be_infinite ? " AND isfinite(" + client_.QuoteName(columns_[0].name) + ")" : "",
      Join(order, ", "));
}

std::optional<CursorValue> Cursor::First(const std::string& condition,
                                         const CursorValue& model) const {
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const Column& column : columns_) {
    names.push_back(client_.QuoteName(column.name));
    values.push_back(client_.ValueOf(column));
  }
  const auto found =
      client_.Query(fmt::format("SELECT {} FROM (SELECT {}{} LIMIT 1) AS newest",
                                Join(values, ", "), Join(names, ", "), Rows(condition, model)));
  if (found.empty()) {
    return std::nullopt;
  }
  CursorValue value;
  std::ranges::transform(found[0], std::back_inserter(value),
                         [](const auto& text) { return *text; });
  return value;
}

// The index finds a value that is near the greatest.
std::optional<CursorValue> Cursor::Greatest(const std::string& condition) const {
  const auto near = First(condition, {});
  return near && IsReordered(0, *near)
             ? First(condition + " AND " + Compare(">=", {near->front()}), *near)
             : near;
}

// Text that the database compares as it is written counts without its zone.
std::optional<int64_t> Cursor::AsTime(const CursorValue& value) const {
  constexpr size_t kUpToSeconds = 19;
  if (value.empty()) {
    return std::nullopt;
  }
  const std::string text = Unquoted(value[0]);
  const bool is_text = columns_[0].type.id == schema::TypeId::kString && !IsReordered(0, value);
  const auto time = ParseIsoTime(is_text ? text.substr(0, kUpToSeconds) : text);
  return time ? std::optional(time->micros) : std::nullopt;
}

std::optional<int64_t> Cursor::AsCount(const CursorValue& value) {
  return value.empty() ? std::nullopt : ParseInteger(Unquoted(value[0]));
}

CursorValue Cursor::FromTime(int64_t micros, const CursorValue& model) const {
  const bool is_day = Unquoted(model[0]).size() <= 10 && !IsReordered(0, model);
  const std::string time = FormatIsoTime(micros).substr(0, is_day ? 10 : 19);
  return {model[0].find('T') == std::string::npos ? ReplaceAll(time, "T", " ") : time};
}

}  // namespace silt::sources::databases
