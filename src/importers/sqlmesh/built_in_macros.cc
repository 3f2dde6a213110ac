#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/sql_text.h"
#include "importers/sqlmesh/macros.h"

namespace silt::importers::sqlmesh {
namespace {

using Parts = std::vector<std::string>;

// The arguments in the order of `names`, empty where absent. Nothing if there is any other.
std::optional<Parts> InOrder(const Parts& arguments, const Parts& names) {
  Parts values(names.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::vector<engine::Token> tokens = engine::Tokenize(arguments[i]);
    const bool is_named = tokens.size() > 3 && tokens[1].Is(":=");
    const size_t position =
        is_named ? std::ranges::find(names, Lower(tokens[0].text)) - names.begin() : i;
    if (position >= names.size()) {
      return std::nullopt;
    }
    values[position] = arguments[i].substr(is_named ? tokens[2].offset : 0);
  }
  return values;
}

std::string Bare(const std::string& sql) {
  return engine::Tokenize(sql)[0].Value();
}

// Each part put into the format, with the separator between them.
std::string Each(const Parts& parts, std::string_view format, std::string_view separator) {
  Parts filled;
  for (const std::string& part : parts) {
    filled.push_back(fmt::format(fmt::runtime(format), part));
  }
  return Join(filled, separator);
}

// @AND and @OR pass over NULL, and over an @IF that gives nothing.
std::string Connect(const std::string& name, Parts parts) {
  const std::string neutral = name == "and" ? "TRUE" : "FALSE";
  std::erase_if(parts, [](const std::string& part) { return EqualsIgnoreCase(part, "NULL"); });
  for (std::string& part : parts) {
    if (Upper(part).starts_with("@IF(") && ListItems(part.substr(3)).size() == 2) {
      part.insert(part.size() - 1, ", " + neutral);
    }
  }
  return parts.empty() ? "TRUE" : "(" + Each(parts, "({})", " " + Upper(name) + " ") + ")";
}

std::optional<std::string> Star(const Parts& arguments) {
  const auto given = InOrder(arguments, {"relation", "alias", "exclude"});
  if (!given || (*given)[0].empty()) {
    return std::nullopt;
  }
  const std::string table = (*given)[1].empty()
                                ? SqlName(engine::TokenReader((*given)[0]).DottedName().back())
                                : (*given)[1];
  Parts excluded = (*given)[2].empty() ? Parts() : ListItems((*given)[2]);
  for (std::string& column : excluded) {
    column = SqlName(Bare(column));
  }
  return table + ".*" + (excluded.empty() ? "" : " EXCLUDE " + Parenthesize(excluded));
}

std::optional<std::string> SurrogateKey(Parts fields) {
  std::string hash = "md5";
  if (engine::TokenReader(fields.back()).Sees("hash_function :=")) {
    hash = Lower(engine::Tokenize(fields.back())[2].Value());
    fields.pop_back();
  }
  if (!IsWord(hash)) {
    return std::nullopt;
  }
  return fmt::format(
      "{}({})", hash,
      Each(fields, "coalesce(CAST({} AS TEXT), '_sqlmesh_surrogate_key_null_')", " || '|' || "));
}

std::optional<std::string> Pivot(const Parts& arguments) {
  const auto given = InOrder(arguments, {"column", "values"});
  if (!given || (*given)[1].empty() || (*given)[1].starts_with('@')) {
    return std::nullopt;
  }
  Parts sums;
  for (const std::string& value : ListItems((*given)[1])) {
    sums.push_back(fmt::format("sum(CASE WHEN {} = {} THEN 1 ELSE 0 END) AS {}", (*given)[0], value,
                               SqlName(Bare(value))));
  }
  return Join(sums, ", ");
}

std::optional<std::string> Deduplicate(const Parts& arguments) {
  const auto given = InOrder(arguments, {"relation", "partition_by", "order_by"});
  if (!given || arguments.size() != 3) {
    return std::nullopt;
  }
  Parts order = ListItems((*given)[2]);
  std::ranges::transform(order, order.begin(), Bare);
  return fmt::format("SELECT * FROM {} QUALIFY row_number() OVER (PARTITION BY {} ORDER BY {}) = 1",
                     (*given)[0], Join(ListItems((*given)[1]), ", "), Join(order, ", "));
}

std::optional<std::string> DateSpine(const Parts& arguments) {
  const auto given = InOrder(arguments, {"datepart", "start_date", "end_date"});
  const std::string unit = given ? Lower(Bare((*given)[0])) : "";
  if (arguments.size() != 3 || !IsWord(unit)) {
    return std::nullopt;
  }
  return fmt::format(
      "SELECT unnest(generate_series(CAST({1} AS DATE), CAST({2} AS DATE), INTERVAL 1 {0}))::DATE "
      "AS date_{0}",
      unit, (*given)[1], (*given)[2]);
}

}  // namespace

std::optional<std::string> BuiltInMacro(const std::string& name, const Parts& arguments) {
  if (arguments.empty()) {
    return std::nullopt;
  }
  if (name == "and" || name == "or") {
    return Connect(name, arguments);
  }
  if (name == "safe_add" || name == "safe_sub") {
    return fmt::format("CASE WHEN {} THEN NULL ELSE {} END",
                       Each(arguments, "({}) IS NULL", " AND "),
                       Each(arguments, "coalesce({}, 0)", name == "safe_add" ? " + " : " - "));
  }
  if (name == "safe_div" && arguments.size() == 2) {
    return fmt::format("({}) / nullif({}, 0)", arguments[0], arguments[1]);
  }
  if (name == "generate_surrogate_key") {
    return SurrogateKey(arguments);
  }
  // @EVAL computes in Python, which agrees with SQL on these.
  const auto is_arithmetic = [](const engine::Token& token) {
    return token.kind == engine::TokenKind::kNumber || token.kind == engine::TokenKind::kEnd ||
           token.IsAny({"+", "-", "*", "/", "(", ")"});
  };
  if (name == "eval" && std::ranges::all_of(engine::Tokenize(arguments[0]), is_arithmetic)) {
    return Parenthesize(arguments);
  }
  static const std::map<std::string, std::optional<std::string> (*)(const Parts&)> kOthers = {
      {"star", Star}, {"pivot", Pivot}, {"deduplicate", Deduplicate}, {"date_spine", DateSpine}};
  return kOthers.contains(name) ? kOthers.at(name)(arguments) : std::nullopt;
}

}  // namespace silt::importers::sqlmesh
