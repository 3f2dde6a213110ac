#include "importers/jinja/marks.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/tokens.h"
#include "importers/sql_text.h"

namespace silt::importers::jinja {
namespace {

constexpr char kMarkStart = '\x01';
constexpr char kMarkSeparator = '\x02';
constexpr char kMarkEnd = '\x03';

// Marks, and the texts before, between and after them.
struct MarkedText {
  std::vector<std::string> texts = {""};
  std::vector<Mark> marks;

  explicit MarkedText(std::string_view text) {
    for (size_t at = 0; at < text.size(); ++at) {
      const size_t end = text[at] == kMarkStart ? text.find(kMarkEnd, at) : std::string::npos;
      const auto fields = end == std::string::npos
                              ? std::vector<std::string>()
                              : Split(text.substr(at + 1, end - at - 1), kMarkSeparator);
      if (fields.size() != 4) {
        texts.back() += text[at];
        continue;
      }
      marks.push_back({static_cast<Mark::Kind>(fields[0][0]),
                       static_cast<int>(ParseInteger(fields[1]).value_or(1)), fields[2],
                       fields[3]});
      texts.emplace_back();
      at = end;
    }
  }
};

enum class Position : uint8_t { kAlone, kInString, kInToken, kInComment };

// Where each mark stands in the SQL.
std::vector<Position> PositionsOf(const MarkedText& sql) {
  std::string probe = sql.texts[0];
  std::vector<size_t> offsets;
  for (size_t i = 0; i < sql.marks.size(); ++i) {
    offsets.push_back(probe.size());
    const Mark::Kind kind = sql.marks[i].kind;
    probe += kind == Mark::Kind::kTag ? "" : (kind == Mark::Kind::kComment ? "?" : "v");
    probe += sql.texts[i + 1];
  }
  const std::vector<engine::Token> tokens = engine::Tokenize(probe);
  std::vector<Position> positions;
  for (const size_t offset : offsets) {
    const auto token = std::ranges::upper_bound(tokens, offset, {}, &engine::Token::end);
    if (token == tokens.end() || token->offset > offset) {
      positions.push_back(Position::kInComment);
    } else if (token->kind == engine::TokenKind::kString) {
      positions.push_back(Position::kInString);
    } else {
      const bool follows_number =
          token != tokens.begin() && token[-1].end() == offset &&
          (token[-1].kind == engine::TokenKind::kNumber || token[-1].Is("."));
      const bool is_alone = token->text.size() == 1 && !follows_number && !token[1].Is(".");
      positions.push_back(is_alone ? Position::kAlone : Position::kInToken);
    }
  }
  return positions;
}

std::string PlaceVariable(const Mark& mark, Position position, Variables& variables,
                          const OnFixed& on_fixed) {
  if (position == Position::kInComment || mark.variable == "this_model") {
    return position == Position::kAlone ? "@this_model" : mark.text;
  }
  const bool is_number = mark.kind == Mark::Kind::kNumber;
  // Jinja would splice a quote into the SQL, and silt.yaml would read ${ as the environment.
  const bool is_inert =
      mark.kind == Mark::Kind::kUnknown ||
      (mark.text.find('\'') == std::string::npos && mark.text.find("${") == std::string::npos);
  if (position == Position::kInString ? is_inert : position == Position::kAlone && is_number) {
    const Variable variable{is_number ? Lower(mark.text) : mark.text, !is_number};
    if (IsSiltMacro(mark.variable) ||
        variables.try_emplace(mark.variable, variable).first->second == variable) {
      return position == Position::kInString ? "@{" + mark.variable + "}" : "@" + mark.variable;
    }
  }
  on_fixed(mark);
  return mark.text;
}

std::string PlaceComment(const Mark& mark, Position position, bool has_room) {
  const std::string text = ReplaceAll(ReplaceAll(mark.text, "*/", "* /"), "/*", "/ *");
  if (position == Position::kInComment) {
    return ReplaceAll(text, "\n", " ") + " ";
  }
  return position != Position::kInString && has_room ? "/* " + std::string(Trim(text)) + " */" : "";
}

}  // namespace

Mark Mark::Of(const Value& value, int line) {
  const Kind known = value.IsNumber() ? Kind::kNumber : Kind::kText;
  return {value.is_unknown ? Kind::kUnknown : known, line, value.variable, value.ToString()};
}

std::string Mark::Encode() const {
  return fmt::format("{0}{3}{1}{4}{1}{5}{1}{6}{2}", kMarkStart, kMarkSeparator, kMarkEnd,
                     static_cast<char>(kind), line, variable, text);
}

std::string WithoutMarks(std::string_view text, const OnFixed& on_fixed) {
  const MarkedText marked(text);
  std::string plain = marked.texts[0];
  for (size_t i = 0; i < marked.marks.size(); ++i) {
    if (!marked.marks[i].variable.empty()) {
      on_fixed(marked.marks[i]);
      plain += marked.marks[i].text;
    }
    plain += marked.texts[i + 1];
  }
  return plain;
}

std::string PlaceMarks(std::string_view sql, Variables& variables, const OnFixed& on_fixed) {
  const MarkedText marked(sql);
  const std::vector<Position> positions = PositionsOf(marked);
  std::string placed = marked.texts[0];
  for (size_t i = 0; i < marked.marks.size(); ++i) {
    const Mark& mark = marked.marks[i];
    std::string_view next = marked.texts[i + 1];
    if (mark.kind == Mark::Kind::kComment) {
      const std::string_view later = next.empty() && i + 2 < marked.texts.size()
                                         ? std::string_view(marked.texts[i + 2])
                                         : next;
      const bool has_room =
          placed.empty() || IsSpace(placed.back()) || later.empty() || IsSpace(later[0]);
      placed += PlaceComment(mark, positions[i], has_room);
    } else if (mark.kind != Mark::Kind::kTag) {
      placed += PlaceVariable(mark, positions[i], variables, on_fixed);
    } else if (positions[i] != Position::kInString) {
      const size_t line_start = placed.rfind('\n') + 1;
      const size_t line_end = next.find('\n');
      if (line_end != std::string_view::npos && Trim(next.substr(0, line_end)).empty() &&
          Trim(std::string_view(placed).substr(line_start)).empty()) {
        placed.resize(line_start);
        next.remove_prefix(line_end + 1);
      }
    }
    placed += next;
  }
  return placed;
}

}  // namespace silt::importers::jinja
