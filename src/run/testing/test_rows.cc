#include "run/testing/test_rows.h"

#include <cmath>
#include <list>

#include "base/ids.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "storage/path.h"

namespace silt::run {
namespace {

std::string TypedValue(const project::TestValue& value, const std::string& type) {
  const bool is_json = value.is_nested && (type == "VARCHAR" || type == "JSON");
  const bool is_special =
      value.text && value.sql.ends_with("::DOUBLE") && !IsDigit(value.text->back());
  return fmt::format("CAST({} AS {})",
                     is_json                     ? "to_json(" + value.sql + ")"
                     : value.text && !is_special ? engine::QuoteText(*value.text)
                                                 : value.sql,
                     type);
}

std::string QueryOfList(const project::TestRows& rows, const TypeHints& hints) {
  std::vector<std::string> lines;
  for (const auto& row : rows.rows) {
    std::vector<std::string> values;
    for (const std::string& name : rows.names) {
      const auto found = row.find(Lower(name));
      const project::TestValue value = found != row.end() ? found->second : project::TestValue();
      values.push_back(hints.contains(Lower(name)) ? TypedValue(value, hints.at(Lower(name)))
                                                   : value.sql);
    }
    lines.push_back("(" + Join(values, ", ") + ")");
  }
  return fmt::format("FROM (VALUES {}) given({})", Join(lines, ", "),
                     engine::QuoteNames(rows.names));
}

std::string QueryOfCsv(engine::Session& session, const project::TestRows& rows,
                       const TypeHints& hints) {
  const std::string path = storage::JoinPath(session.ScratchFolder(), NewId() + ".csv");
  // A space after a delimiter is for the eye, unless it stands within quotes.
  std::vector<std::string> pieces = Split(Trim(*rows.csv), '"');
  for (size_t i = 0; i < pieces.size(); i += 2) {
    pieces[i] = ReplaceAll(pieces[i], rows.delimiter + " ", rows.delimiter);
  }
  session.storage().WriteNew(path, Join(pieces, "\""));
  const std::string read =
      fmt::format("FROM read_csv({}, header = true, delim = {}, quote = '\"', skip = 0",
                  engine::QuoteText(path), engine::QuoteText(rows.delimiter));
  // A column of a known type is cast from its text, so that 007 stays what it is.
  std::vector<std::string> as_text;
  for (const schema::Field& column : session.Describe(read + ")")) {
    if (hints.contains(Lower(column.name))) {
      as_text.push_back(engine::QuoteText(column.name) + ": 'VARCHAR'");
    }
  }
  return read + (as_text.empty() ? ")" : ", types = {" + Join(as_text, ", ") + "})");
}

// Compares rows of the same columns.
class RowMatcher {
 public:
  explicit RowMatcher(schema::Schema columns) : columns_(std::move(columns)) {}

  bool Match(const engine::Row& a, const engine::Row& b) const {
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (a[i] != b[i] && (!a[i] || !b[i] || !AreSameNumber(*a[i], *b[i], columns_[i].type))) {
        return false;
      }
    }
    return true;
  }

  // The same for all rows that match.
  engine::Row BucketOf(engine::Row row) const {
    for (size_t i = 0; i < columns_.size(); ++i) {
      const schema::DataType& type = columns_[i].type;
      if (row[i] && type.IsNumber()) {
        row[i] = type.IsFloating() ? "" : fmt::format("{}", NumberOf(*row[i]).value_or(0) + 0.0L);
      }
    }
    return row;
  }

  std::string Show(const engine::Row& row) const {
    std::vector<std::string> values;
    values.reserve(row.size());
    for (size_t i = 0; i < columns_.size(); ++i) {
      values.push_back(columns_[i].name + " = " + Excerpt(row[i].value_or("NULL")));
    }
    return Join(values, ", ");
  }

 private:
  static std::optional<long double> NumberOf(const std::string& text) {
    char* end = nullptr;
    const long double number = std::strtold(text.c_str(), &end);
    return !text.empty() && *end == '\0' ? std::optional(number) : std::nullopt;
  }

  // The tolerance is that of pandas, with which SQLMesh compares.
  static bool AreSameNumber(const std::string& a, const std::string& b,
                            const schema::DataType& type) {
    const auto first = type.IsNumber() ? NumberOf(a) : std::nullopt;
    const auto second = NumberOf(b);
    return first && second &&
           (*first == *second || (type.IsFloating() && std::isfinite(*second) &&
                                  std::abs(*first - *second) <= 1e-8 + (1e-5 * std::abs(*second))));
  }

  schema::Schema columns_;
};

std::vector<std::string> Unmatched(const RowMatcher& matcher,
                                   const std::vector<engine::Row>& expected,
                                   const std::vector<engine::Row>& actual) {
  constexpr int64_t kMostShown = 20;
  std::map<engine::Row, std::list<const engine::Row*>> left;
  for (const engine::Row& row : actual) {
    left[matcher.BucketOf(row)].push_back(&row);
  }
  std::vector<const engine::Row*> missing;
  for (const engine::Row& row : expected) {
    auto& bucket = left[matcher.BucketOf(row)];
    const auto twin = std::ranges::find_if(
        bucket, [&](const engine::Row* other) { return matcher.Match(*other, row); });
    twin == bucket.end() ? missing.push_back(&row) : static_cast<void>(bucket.erase(twin));
  }
  std::vector<const engine::Row*> extra;
  for (const auto& bucket : std::views::values(left)) {
    extra.insert(extra.end(), bucket.begin(), bucket.end());
  }
  std::vector<std::string> lines;
  for (const auto& [label, rows] : {std::pair("missing", &missing), std::pair("extra  ", &extra)}) {
    for (const engine::Row* row : *rows | std::views::take(kMostShown)) {
      lines.push_back(fmt::format("{}  {}", label, matcher.Show(*row)));
    }
    if (std::ssize(*rows) > kMostShown) {
      lines.push_back(
          fmt::format("{}  and {} more", label, FormatCount(std::ssize(*rows) - kMostShown)));
    }
  }
  return lines;
}

// The rows' values in these columns, with NULL for one that they lack.
std::vector<engine::Row> InColumns(const TextRows& rows, const schema::Schema& columns) {
  std::vector<engine::Row> picked(rows.rows.size());
  for (const schema::Field& column : columns) {
    const schema::Field* own = schema::FindField(rows.columns, column.name);
    for (size_t i = 0; i < picked.size(); ++i) {
      picked[i].push_back(own != nullptr ? rows.rows[i][own - rows.columns.data()] : std::nullopt);
    }
  }
  return picked;
}

// The type that keeps what a cast to this one would round or cut off.
schema::DataType Finer(schema::DataType type) {
  if (type.id == schema::TypeId::kDate) {
    return {schema::TypeId::kTimestampNtz};
  }
  if (type.IsNumber() && !type.IsFloating()) {
    return {schema::TypeId::kDouble};
  }
  for (schema::Field& child : type.children) {
    child.type = Finer(child.type);
  }
  return type;
}

// A cast leaves out the fields that its type lacks. YAML's mappings may stand for maps too.
bool HasFurtherField(const schema::DataType& given, const schema::DataType& type) {
  return given.id == type.id &&
         std::ranges::any_of(given.children, [&](const schema::Field& field) {
           const schema::Field* own = schema::FindField(type.children, field.name);
           return own == nullptr || HasFurtherField(field.type, own->type);
         });
}

// The first expected value that its column's type cannot hold, and which a cast would make fit.
std::optional<std::string> FindUnfitValue(engine::Session& session, const project::TestRows& rows,
                                          const schema::Schema& columns, const TypeHints& hints) {
  for (const schema::Field& column : columns) {
    const std::string key = Lower(column.name);
    const std::string type = engine::SqlType(column.type);
    const auto fault = [&](const std::string& value) {
      return fmt::format("{} is a {}, and so cannot be {}", column.name, type, Excerpt(value));
    };
    for (const auto& row : rows.rows) {
      if (row.contains(key) && row.at(key).is_nested && column.type.IsNested() &&
          HasFurtherField(session.Describe("SELECT " + row.at(key).sql)[0].type, column.type)) {
        return fault(session.Query("SELECT " + row.at(key).sql)[0][0].value_or(""));
      }
    }
    if (column.type.IsNumber() || schema::SameType(Finer(column.type), column.type)) {
      continue;
    }
    TypeHints finer = hints;
    finer[key] = engine::SqlType(Finer(column.type));
    const std::string query = QueryOfRows(session, rows, finer);
    if (schema::FindField(session.Describe(query), column.name) != nullptr) {
      const auto unfit = session.Query(
          fmt::format("SELECT {0} FROM ({1}) WHERE {0} IS DISTINCT FROM {0}::{2}::{3} LIMIT 1",
                      engine::QuoteName(column.name), query, type, finer[key]));
      if (!unfit.empty()) {
        return fault(unfit[0][0].value_or(""));
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::string QueryOfRows(engine::Session& session, const project::TestRows& rows, TypeHints hints) {
  for (const schema::Field& column : rows.columns) {
    hints[Lower(column.name)] = engine::SqlType(column.type);
  }
  try {
    std::string query = fmt::format("FROM range({}) given({})", rows.rows.size(), kNoGivenColumn);
    if (rows.query || rows.csv) {
      query = rows.query ? *rows.query : QueryOfCsv(session, rows, hints);
    } else if (!rows.names.empty()) {
      query = QueryOfList(rows, hints);
    }
    const schema::Schema given = session.Describe(query);
    std::vector<std::string> outputs;
    for (const schema::Field& column : given) {
      const std::string name = engine::QuoteName(column.name);
      const auto hint = hints.find(Lower(column.name));
      outputs.push_back(
          hint == hints.end() ? name : fmt::format("CAST({0} AS {1}) AS {0}", name, hint->second));
    }
    for (const schema::Field& column : rows.columns) {
      if (schema::FindField(given, column.name) == nullptr) {
        outputs.push_back(engine::Cast("NULL", column.type) + " AS " +
                          engine::QuoteName(column.name));
      }
    }
    query = fmt::format("SELECT {} FROM {}", Join(outputs, ", "), engine::Enclose(query));
    // A value that does not fit its type is to fail here, where its place is known.
    session.Materialize(query);
    return query;
  } catch (const engine::SqlError& error) {
    throw Error("{}: these rows cannot be read: {}", rows.place.ToString(),
                Split(error.what(), '\n')[0]);
  }
}

TextRows TextRows::Of(engine::Session& session, const std::string& query) {
  TextRows result;
  result.columns = session.Describe(query, &result.types);
  result.rows = session.Query(query);
  return result;
}

std::vector<std::string> CompareRows(engine::Session& session, const project::TestRows& expected,
                                     const TextRows& actual, bool is_ordered) {
  // A cast would round a number until it fits.
  TypeHints hints;
  for (size_t i = 0; i < actual.columns.size(); ++i) {
    const schema::DataType& type = actual.columns[i].type;
    hints[Lower(actual.columns[i].name)] =
        type.IsNumber() || type.id == schema::TypeId::kVoid ? "VARCHAR" : actual.types[i];
  }
  project::TestRows untyped = expected;
  untyped.columns.clear();
  const TextRows wanted = TextRows::Of(session, QueryOfRows(session, untyped, hints));
  for (const schema::Field& column : wanted.columns) {
    if (!hints.contains(Lower(column.name)) && column.name != kNoGivenColumn) {
      return {fmt::format("it has no column {}. {}", column.name,
                          Suggest(column.name, schema::FieldNames(actual.columns)))};
    }
  }
  if (auto fault = FindUnfitValue(session, untyped, actual.columns, hints)) {
    return {*std::move(fault)};
  }
  schema::Schema columns = actual.columns;
  std::erase_if(columns, [&](const schema::Field& column) {
    return expected.is_partial && !wanted.rows.empty() &&
           schema::FindField(wanted.columns, column.name) == nullptr;
  });
  const RowMatcher matcher(columns);
  const std::vector<engine::Row> wanted_rows = InColumns(wanted, columns);
  const std::vector<engine::Row> actual_rows = InColumns(actual, columns);
  std::vector<std::string> lines = Unmatched(matcher, wanted_rows, actual_rows);
  for (size_t i = 0; is_ordered && lines.empty() && i < actual_rows.size(); ++i) {
    if (!matcher.Match(actual_rows[i], wanted_rows[i])) {
      lines.push_back(
          fmt::format("the order differs: row {} is {}", i + 1, matcher.Show(actual_rows[i])));
    }
  }
  return lines;
}

}  // namespace silt::run
