#include "table/spark_sql.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"

namespace silt::table {
namespace {

using engine::Token;
using engine::TokenKind;

// Spark's functions as DuckDB's, by name and number of arguments. Those with no number take any.
const std::map<std::string, std::string>& Functions() {
  static const auto kFunctions = [] {
    const std::string start = "CASE WHEN {1} = 0 THEN 1 ELSE {1} END";
    std::map<std::string, std::string> functions = {
        {"ceiling/1", "ceil({0})"},
        {"char_length/1", "length({0})"},
        {"current_date/0", "current_date"},
        {"current_timestamp/0", "now()"},
        {"date/1", "CAST({0} AS DATE)"},
        {"dayofweek/1", "(dayofweek({0}) + 1)"},
        {"endswith/2", "ends_with({0}, {1})"},
        {"isnan/1", "coalesce(isnan({0}), false)"},
        {"isnotnull/1", "({0} IS NOT NULL)"},
        {"isnull/1", "({0} IS NULL)"},
        {"left/2", "left({0}, if({1} < 0, 0, {1}))"},
        {"nvl/2", "coalesce({0}, {1})"},
        {"regexp_like/2", "regexp_matches({0}, {1})"},
        {"right/2", "right({0}, if({1} < 0, 0, {1}))"},
        {"size/1", "len({0})"},
        {"startswith/2", "starts_with({0}, {1})"},
        {"substring/2", "substring({0}, " + start + ")"},
        {"substring/3", "substring({0}, " + start + ", if({2} < 0, 0, {2}))"},
        {"to_date/1", "CAST({0} AS DATE)"},
        {"upper/1", "upper(replace({0}, 'ß', 'SS'))"}};
    for (const char* same :
         {"abs/1",        "ceil/1",      "coalesce",     "contains/2", "date_trunc/2", "day/1",
          "dayofmonth/1", "dayofyear/1", "floor/1",      "greatest",   "hour/1",       "if/3",
          "ifnull/2",     "least",       "length/1",     "lower/1",    "ltrim/1",      "md5/1",
          "minute/1",     "mod/2",       "month/1",      "now/0",      "nullif/2",     "pow/2",
          "power/2",      "quarter/1",   "replace/3",    "round",      "rtrim/1",      "second/1",
          "sqrt/1",       "trim/1",      "weekofyear/1", "year/1"}) {
      functions[same] = Split(same, '/')[0] + "({all})";
    }
    return functions;
  }();
  return kFunctions;
}

// A pattern of Java's DateTimeFormatter as one of strftime.
std::string DatePattern(std::string_view pattern) {
  static const std::map<std::string_view, std::string_view> kFields = {
      {"yyyy", "%Y"}, {"yy", "%y"}, {"MM", "%m"}, {"dd", "%d"},
      {"HH", "%H"},   {"mm", "%M"}, {"ss", "%S"}};
  std::string result;
  while (!pattern.empty()) {
    const std::string_view run = pattern.substr(0, pattern.find_first_not_of(pattern[0]));
    if (const auto field = kFields.find(run); field != kFields.end()) {
      result += field->second;
    } else if (IsLetter(run[0]) || run[0] == '\'' || run[0] == '%') {
      throw Error("silt does not know the date_format field {}", run);
    } else {
      result += run;
    }
    pattern.remove_prefix(run.size());
  }
  return result;
}

std::string StringValue(const Token& token) {
  const std::string value = token.Value();
  std::string result;
  for (size_t i = 0; i < value.size(); ++i) {
    const bool escapes = value[i] == '\\' && i + 1 < value.size();
    if (escapes && value[++i] != '\\') {
      throw Error("silt does not know the escape \\{}", value[i]);
    }
    result += value[i];
  }
  return result;
}

class Translator {
 public:
  Translator(engine::Session& session, const schema::Schema& columns)
      : session_(session), columns_(columns) {}

  std::string Translate(std::string_view expression) {
    engine::TokenReader reader(expression);
    std::string sql;
    while (!reader.AtEnd()) {
      const bool touches = reader.Previous().end() == reader.Peek().offset;
      sql.append(touches || sql.empty() ? "" : " ").append(TranslateNext(reader));
    }
    return sql;
  }

  schema::DataType TypeOf(const std::string& sql) {
    std::vector<std::string> inputs = {"1"};
    for (const schema::Field& column : columns_) {
      inputs.push_back(engine::Cast("NULL", column.type) + " AS " + engine::QuoteName(column.name));
    }
    return session_
        .Describe(fmt::format("SELECT ({}) FROM (SELECT {})", sql, Join(inputs, ", ")))[0]
        .type;
  }

 private:
  std::string TranslateNext(engine::TokenReader& reader) {
    const bool is_call = reader.Peek().kind == TokenKind::kWord && reader.Peek(1).Is("(") &&
                         !reader.Peek().IsAny({"AND", "OR", "NOT", "IN", "BETWEEN", "WHEN", "THEN",
                                               "ELSE", "CASE", "LIKE", "DECIMAL"});
    const bool is_pattern =
        reader.Previous().IsAny({"LIKE", "ILIKE"}) && !reader.Peek(1).Is("ESCAPE");
    const bool is_joined = reader.Previous().Is("|") || reader.Peek(1).Is("|");
    const Token& token = reader.Next();
    if (is_call) {
      const std::string name = Lower(token.text);
      return Call(name, reader.Accept("( )") ? "" : reader.Parenthesized());
    }
    if (token.kind == TokenKind::kString || token.kind == TokenKind::kQuotedName) {
      return engine::QuoteText(StringValue(token)) + (is_pattern ? R"( ESCAPE '\')" : "");
    }
    if (token.kind == TokenKind::kNumber && reader.Peek().offset == token.end() &&
        reader.Peek().IsAny({"L", "S", "Y", "D", "F", "BD"})) {
      reader.Next();
    }
    if (token.Is("!") && !reader.Sees("=")) {
      return " NOT ";
    }
    // Spark counts array elements from 0, and its ^ is an exclusive or.
    if (token.IsAny({"[", "^", "::"})) {
      throw Error("{} has another meaning in Spark", token.text);
    }
    const bool is_column = token.IsName() &&
                           schema::FindField(columns_, token.Value()) != nullptr &&
                           reader.Peek().kind != TokenKind::kString;
    if (!is_column) {
      return std::string(token.text);
    }
    const bool joins_text =
        is_joined && !schema::FindField(columns_, token.Value())->type.IsInteger();
    return joins_text ? AsText(engine::QuoteName(token.Value())) : engine::QuoteName(token.Value());
  }

  std::string Call(const std::string& name, std::string_view arguments) {
    engine::TokenReader reader(arguments);
    if (name == "cast") {
      const std::string value = Translate(reader.Until({"AS"}));
      reader.Expect("AS");
      return CastAs(value, reader.Until({}));
    }
    std::vector<std::string> values;
    while (!reader.AtEnd()) {
      values.push_back("(" + Translate(reader.Until({","})) + ")");
      reader.Accept(",");
    }
    if (name == "concat") {
      std::ranges::transform(values, values.begin(),
                             [&](const auto& value) { return AsText(value); });
      return "(" + Join(values, " || ") + ")";
    }
    if (name == "date_format" && values.size() == 2) {
      return fmt::format("strftime({}, {})", values[0],
                         engine::QuoteText(DatePattern(engine::Tokenize(values[1])[1].Value())));
    }
    if (name == "round" && !values.empty() && TypeOf(values[0]).IsFloating()) {
      // What no such decimal holds has nothing to round.
      return fmt::format("coalesce(round(TRY_CAST({} AS DECIMAL(38, 18)), {})::DOUBLE, {})",
                         AsDecimalText(values[0]), values.size() > 1 ? values[1] : "0", values[0]);
    }
    auto function = Functions().find(
        fmt::format("{}/{}", name == "substr" ? "substring" : name, values.size()));
    function = function == Functions().end() ? Functions().find(name) : function;
    if (function == Functions().end()) {
      throw Error("silt does not know Spark's function {} with {} arguments", name, values.size());
    }
    const std::string all = Join(values, ", ");
    values.resize(std::max<size_t>(values.size(), 3));
    return fmt::format(fmt::runtime(function->second), values[0], values[1], values[2],
                       fmt::arg("all", all));
  }

  // Spark rounds a double by its shortest decimal text.
  static std::string AsDecimalText(const std::string& value) {
    return fmt::format("CAST({} AS VARCHAR)", value);
  }

  std::string AsText(const std::string& value) {
    const schema::DataType type = TypeOf(value);
    if (type.IsFloating() || type.IsNested()) {
      throw Error("Spark spells such a value as text in another way");
    }
    return fmt::format("CAST({}{} AS VARCHAR)", value, type.IsTimestamp() ? "::TIMESTAMP" : "");
  }

  std::string CastAs(const std::string& value, std::string_view type) {
    const schema::DataType to = TypeOf(fmt::format("CAST(NULL AS {})", type));
    const schema::DataType from = TypeOf(value);
    std::string operand = "(" + value + ")";
    if (to.id == schema::TypeId::kString) {
      return AsText(operand);
    }
    if (to.IsInteger() && from.IsNumber() && !from.IsInteger()) {
      operand = "trunc" + operand;  // DuckDB would round.
    } else if (to.id == schema::TypeId::kDecimal && from.IsFloating()) {
      operand = AsDecimalText(operand);
    }
    return fmt::format("CAST({} AS {})", operand, type);
  }

  engine::Session& session_;
  const schema::Schema& columns_;
};

}  // namespace

std::string FromSparkSql(engine::Session& session, const schema::Schema& columns,
                         std::string_view expression, std::string_view purpose) {
  try {
    Translator translator(session, columns);
    const std::string sql = translator.Translate(expression);
    translator.TypeOf(sql);
    return "(" + sql + ")";
  } catch (const Error& error) {
    throw Error("silt cannot honour {} ({}), so it writes nothing: {}", purpose, expression,
                error.what());
  }
}

std::string ToSparkSql(std::string_view expression) {
  std::string sql;
  size_t copied = 0;
  for (const Token& token : engine::Tokenize(expression)) {
    sql += token.offset > copied && !sql.empty() && !token.text.empty() ? " " : "";
    if (token.kind == TokenKind::kQuotedName) {
      sql += "`" + ReplaceAll(token.Value(), "`", "``") + "`";
    } else if (token.kind == TokenKind::kString) {
      // Spark joins '' into nothing, but takes either kind of quote around a string.
      const std::string value = ReplaceAll(token.Value(), "\\", "\\\\");
      sql += fmt::format("{0}{1}{0}", value.find('\'') == std::string::npos ? '\'' : '"', value);
    } else {
      sql += token.text;
    }
    copied = token.end();
  }
  return sql;
}

bool Mentions(std::string_view expression, std::string_view column) {
  return std::ranges::any_of(engine::Tokenize(expression), [&](const Token& token) {
    return token.IsName() && EqualsIgnoreCase(token.Value(), column);
  });
}

}  // namespace silt::table
