#include "table/spark_sql.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "engine/quote.h"
#include "engine/tokens.h"

namespace silt::table {
namespace {

using engine::Token;
using engine::TokenKind;

// Spark's functions, as DuckDB's. "{}" stands for all the arguments.
const std::map<std::string, std::string>& Functions() {
  static const auto kFunctions = [] {
    std::map<std::string, std::string> functions = {
        {"array_contains", "list_contains({})"},
        {"ceiling", "ceil({})"},
        {"char_length", "length({})"},
        {"current_date", "current_date{}"},
        {"current_timestamp", "now({})"},
        {"date", "CAST(({}) AS DATE)"},
        {"dayofweek", "(dayofweek({}) + 1)"},
        {"endswith", "ends_with({})"},
        {"isnotnull", "(({}) IS NOT NULL)"},
        {"isnull", "(({}) IS NULL)"},
        {"nvl", "coalesce({})"},
        {"regexp_like", "regexp_matches({})"},
        {"size", "len({})"},
        {"startswith", "starts_with({})"},
        {"to_date", "CAST(({}) AS DATE)"}};
    for (const char* same :
         {"abs",        "ceil",      "coalesce", "contains", "date_trunc", "day",    "dayofmonth",
          "dayofyear",  "floor",     "greatest", "hour",     "if",         "ifnull", "isnan",
          "least",      "left",      "length",   "lower",    "ltrim",      "md5",    "minute",
          "mod",        "month",     "now",      "nullif",   "pow",        "power",  "quarter",
          "replace",    "right",     "round",    "rtrim",    "second",     "sqrt",   "substr",
          "substring",  "trim",      "upper",    "weekofyear", "year"}) {
      functions[same] = std::string(same) + "({})";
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
  Translator(engine::Engine& engine, const delta::Schema& columns)
      : engine_(engine), columns_(columns) {}

  std::string Translate(std::string_view expression) {
    engine::TokenReader reader(expression);
    std::string sql;
    while (!reader.AtEnd()) {
      const bool touches = reader.Previous().end() == reader.Peek().offset;
      sql.append(touches || sql.empty() ? "" : " ").append(TranslateNext(reader));
    }
    return sql;
  }

  delta::DataType TypeOf(const std::string& sql) {
    std::vector<std::string> inputs = {"1"};
    for (const delta::Field& column : columns_) {
      inputs.push_back(engine::Cast("NULL", column.type) + " AS " + engine::QuoteName(column.name));
    }
    return engine_.Describe(fmt::format("SELECT ({}) FROM (SELECT {})", sql, Join(inputs, ", ")))[0]
        .type;
  }

 private:
  std::string TranslateNext(engine::TokenReader& reader) {
    const bool is_call = reader.Peek().kind == TokenKind::kWord && reader.Peek(1).Is("(") &&
                         !reader.Peek().IsAny({"AND", "OR", "NOT", "IN", "BETWEEN", "WHEN", "THEN",
                                               "ELSE", "CASE", "LIKE", "DECIMAL"});
    const Token& token = reader.Next();
    if (is_call) {
      const std::string name = Lower(token.text);
      return Call(name, reader.Accept("( )") ? "" : reader.Parenthesized());
    }
    if (token.kind == TokenKind::kString || token.kind == TokenKind::kQuotedName) {
      return engine::QuoteText(StringValue(token));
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
    const bool is_column = token.IsName() && delta::FindField(columns_, token.Value()) != nullptr &&
                           reader.Peek().kind != TokenKind::kString;
    return is_column ? engine::QuoteName(token.Value()) : std::string(token.text);
  }

  std::string Call(const std::string& name, std::string_view arguments) {
    engine::TokenReader reader(arguments);
    if (name == "cast") {
      const std::string value = Translate(reader.Until({"AS"}));
      reader.Expect("AS");
      return CastAs(value, reader.Until({}));
    }
    if (name == "concat") {
      std::vector<std::string> parts;
      do {
        parts.push_back("(" + Translate(reader.Until({","})) + ")");
      } while (reader.Accept(","));
      return "(" + Join(parts, " || ") + ")";
    }
    if (name == "date_format") {
      const std::string time = Translate(reader.Until({","}));
      reader.Expect(",");
      return fmt::format("strftime({}, {})", time,
                         engine::QuoteText(DatePattern(reader.Next().Value())));
    }
    const auto function = Functions().find(name);
    if (function == Functions().end()) {
      throw Error("silt does not know Spark's function {}", name);
    }
    return ReplaceAll(function->second, "{}", Translate(arguments));
  }

  // Spark cuts a fraction off, where DuckDB rounds it.
  std::string CastAs(const std::string& value, std::string_view type) {
    const bool to_integer = TypeOf(fmt::format("CAST(NULL AS {})", type)).IsInteger();
    const delta::DataType from = TypeOf(value);
    const bool cuts = to_integer && from.IsNumber() && !from.IsInteger();
    return fmt::format("CAST({}({}) AS {})", cuts ? "trunc" : "", value, type);
  }

  engine::Engine& engine_;
  const delta::Schema& columns_;
};

}  // namespace

std::string FromSparkSql(engine::Engine& engine, const delta::Schema& columns,
                         std::string_view expression, std::string_view purpose) {
  try {
    Translator translator(engine, columns);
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
