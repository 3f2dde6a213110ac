#include "engine/sql/dialect.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"

namespace silt::engine {
namespace {

// Words that can follow a table in FROM without being its alias.
bool EndsTable(const Token& token) {
  return token.IsAny({"WHERE",   "GROUP",  "ORDER", "HAVING",     "LIMIT",       "OFFSET",
                      "QUALIFY", "WINDOW", "UNION", "EXCEPT",     "INTERSECT",   "JOIN",
                      "INNER",   "LEFT",   "RIGHT", "FULL",       "CROSS",       "NATURAL",
                      "SEMI",    "ANTI",   "ASOF",  "POSITIONAL", "ON",          "USING",
                      "WHEN",    "SELECT", "PIVOT", "UNPIVOT",    "TABLESAMPLE", "FETCH"});
}

class Respeller {
 public:
  Respeller(std::string_view sql, const TableTest& is_table) : reader_(sql), is_table_(is_table) {}

  std::string Run() {
    while (!reader_.AtEnd()) {
      const size_t start = reader_.Peek().offset;
      CountSetOperations();
      if (const auto replacement = Respell()) {
        const std::string_view old = reader_.sql().substr(start, reader_.Previous().end() - start);
        const auto lost_lines =
            std::ranges::count(old, '\n') - std::ranges::count(*replacement, '\n');
        text_.append(reader_.sql().substr(copied_, start - copied_)).append(*replacement);
        text_.append(std::max<ptrdiff_t>(lost_lines, 0), '\n');
        copied_ = start + old.size();
      }
    }
    return text_.append(reader_.sql().substr(copied_));
  }

 private:
  // DuckDB takes minutes to find that it cannot plan so many.
  void CountSetOperations() {
    constexpr int kMostSetOperations = 5000;
    set_operations_ += reader_.Peek().IsAny({"UNION", "INTERSECT", "EXCEPT"}) ? 1 : 0;
    if (set_operations_ > kMostSetOperations) {
      reader_.Fail(fmt::format(
          "the statement has more than the limit of {} UNION, INTERSECT and EXCEPT. Give rows as "
          "VALUES or in a file, or split the statement.",
          kMostSetOperations));
    }
  }

  // Takes at least one token, and gives the text that replaces those taken, if they change.
  std::optional<std::string> Respell() {
    if (auto name = QualifiedTable()) {
      return name;
    }
    if (reader_.Peek().kind == TokenKind::kBacktickedName) {
      return QuoteName(reader_.Name());
    }
    // So that t.n is longer than "n". See qualify_aliases.h.
    has_seen_qualify_ = has_seen_qualify_ || reader_.Peek().Is("QUALIFY");
    if (has_seen_qualify_ && reader_.Previous().IsName() && reader_.Previous().text.size() == 1 &&
        reader_.Accept(".")) {
      return " .";
    }
    // DuckDB cannot put a star after a hidden column.
    if (!reader_.Previous().Is(".") && reader_.Accept("_metadata . *")) {
      return "unnest(_metadata)";
    }
    if (reader_.Accept("< = >") || reader_.Accept("< =>")) {
      return " IS NOT DISTINCT FROM ";
    }
    if (reader_.Previous().IsName()) {
      for (const char* phrase :
           {"FOR VERSION AS OF", "VERSION AS OF", "FOR SYSTEM_VERSION AS OF"}) {
        if (reader_.Accept(phrase)) {
          return TimeTravel("VERSION");
        }
      }
      for (const char* phrase :
           {"FOR TIMESTAMP AS OF", "TIMESTAMP AS OF", "FOR SYSTEM_TIME AS OF"}) {
        if (reader_.Accept(phrase)) {
          return TimeTravel("TIMESTAMP");
        }
      }
    }
    const bool starts_query =
        reader_.Previous().IsAny({"(", ";", "AS"}) || reader_.Previous().kind == TokenKind::kEnd;
    const Token& table = reader_.Peek(2);
    if (starts_query && reader_.Peek().IsAny({"DESCRIBE", "DESC"}) &&
        reader_.Peek(1).IsAny({"HISTORY", "DETAIL"}) && table.kind <= TokenKind::kString) {
      return Describe();
    }
    reader_.Next();
    return std::nullopt;
  }

  std::optional<std::string> QualifiedTable() {
    if (!is_table_ || reader_.Previous().Is(".") || !reader_.Peek(1).Is(".")) {
      return std::nullopt;
    }
    std::vector<std::string> name;
    for (size_t at = 0; at <= 4 && reader_.Peek(at).IsName(); at += 2) {
      name.push_back(reader_.Peek(at).Value());
      if (!reader_.Peek(at + 1).Is(".")) {
        break;
      }
    }
    const bool is_misread =
        name.size() == 3 ||
        (name.size() == 2 && ContainsIgnoreCase({"temp", "system", "memory"}, name[0]));
    if (!is_misread || !is_table_(name)) {
      return std::nullopt;
    }
    for (size_t i = 0; i < (2 * name.size()) - 1; ++i) {
      reader_.Next();
    }
    const std::string table = name.back();
    name.pop_back();
    return fmt::format("{}.{}", kCatalogName, QuoteColumn(Join(name, "."), table));
  }

  std::string Describe() {
    reader_.Next();
    std::vector<std::string> arguments = {QuoteText(Lower(reader_.Next().text))};
    const std::vector<std::string> name =
        reader_.Peek().kind == TokenKind::kString
            ? std::vector<std::string>{"delta", reader_.Next().Value()}
            : reader_.DottedName();
    std::ranges::transform(name, std::back_inserter(arguments), QuoteText);
    return fmt::format("SELECT * FROM {}({})", kDescribeFunction, Join(arguments, ", "));
  }

  // DuckDB wants the alias first, where Spark wants it last.
  std::string TimeTravel(std::string_view unit) {
    const std::string moment = ToDuckDbSql(Moment(), is_table_);
    std::string alias;
    if (reader_.Accept("AS") || (reader_.Peek().IsName() && !EndsTable(reader_.Peek()))) {
      alias = "AS " + QuoteName(reader_.Name());
      if (reader_.Sees("(")) {
        alias += "(" + QuoteNames(reader_.NameList()) + ")";
      }
    }
    return fmt::format("{} AT ({} => {})", alias, unit, moment);
  }

  // Operands joined by +, - and ::, which is all that can be told from an alias without a parser.
  std::string_view Moment() {
    const size_t start = reader_.Peek().offset;
    Operand();
    while (reader_.Accept("+") || reader_.Accept("-") || reader_.Accept("::")) {
      Operand();
    }
    return reader_.sql().substr(start, reader_.Previous().end() - start);
  }

  void Operand() {
    reader_.Accept("-");
    if (reader_.Sees("(")) {
      reader_.Parenthesized();
      return;
    }
    if (reader_.Peek().kind > TokenKind::kNumber) {
      reader_.FailExpecting("a version or a time after AS OF");
    }
    const Token& first = reader_.Next();
    if (first.Is("INTERVAL")) {
      const Token& amount = reader_.Next();
      if (std::ranges::none_of(amount.text, IsLetter)) {
        reader_.Name();
      }
    } else if (first.IsName() && reader_.Peek().kind == TokenKind::kString) {
      reader_.Next();
    } else if (first.IsName() && !reader_.Accept("( )") && reader_.Sees("(")) {
      reader_.Parenthesized();
    }
  }

  TokenReader reader_;
  const TableTest& is_table_;
  std::string text_;
  size_t copied_ = 0;
  int set_operations_ = 0;
  bool has_seen_qualify_ = false;
};

}  // namespace

std::string ToDuckDbSql(std::string_view sql, const TableTest& is_table) {
  return Respeller(sql, is_table).Run();
}

}  // namespace silt::engine
