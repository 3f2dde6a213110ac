#include "project/options.h"

#include <algorithm>

#include "base/strings.h"
#include "base/units.h"

namespace silt::project {
namespace {

Place PlaceOf(const engine::TokenReader& reader, const Place& start) {
  return {start.file, start.line + engine::LineAt(reader.sql(), reader.Peek().offset) - 1};
}

}  // namespace

void Option::Read(const std::function<void(engine::TokenReader&)>& read) const {
  try {
    engine::TokenReader reader(value_);
    read(reader);
    if (!reader.AtEnd()) {
      reader.Fail(fmt::format("found {} after its value. Is a comma missing?",
                              Excerpt(reader.Peek().text)));
    }
  } catch (const engine::SqlError& error) {
    const int line = place_.line + error.line() - 1;
    Place{place_.file, line}.Fail(fmt::format("in {}: {}", name_, error.what()));
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    place_.Fail(error.what());
  }
}

void Option::FailExpecting(std::string_view expected) const {
  place_.Fail(fmt::format("{} is {}, and must be {}", name_, Excerpt(value_), expected));
}

std::string Option::Text() const {
  std::string text;
  Read([&](engine::TokenReader& reader) {
    if (reader.Peek().kind > engine::TokenKind::kNumber ||
        reader.Peek(1).IsAny({"/", ".", "*", "-"})) {
      reader.FailExpecting("a value in 'quotes'");
    }
    text = reader.Next().Value();
  });
  return text;
}

bool Option::Flag() const {
  return Choice({"true", "false"}) == "true";
}

int64_t Option::PositiveInteger() const {
  const int64_t number = value_.starts_with('-') ? 0 : ParseInteger(Text()).value_or(0);
  if (number <= 0) {
    FailExpecting("a whole number above 0");
  }
  return number;
}

int64_t Option::Count() const {
  const int64_t number = value_.starts_with('-') ? -1 : ParseInteger(Text()).value_or(-1);
  if (number < 0) {
    FailExpecting("a whole number, 0 or more");
  }
  return number;
}

int64_t Option::Bytes() const {
  const int64_t bytes = ParseBytes(value_.starts_with('\'') ? Text() : value_).value_or(0);
  if (bytes <= 0) {
    FailExpecting("a size such as '500MB'");
  }
  return bytes;
}

int64_t Option::DurationMillis() const {
  const auto duration_ms = ParseDurationMillis(value_.starts_with('\'') ? Text() : value_);
  if (!duration_ms) {
    FailExpecting("a time such as '30 days'");
  }
  return *duration_ms;
}

std::string Option::Choice(const std::vector<std::string>& choices) const {
  const std::string word = Text();
  if (!ContainsIgnoreCase(choices, word)) {
    place_.Fail(fmt::format("{} cannot be {}. {}", name_, word, Suggest(word, choices)));
  }
  return Lower(word);
}

std::vector<std::string> Option::Names() const {
  std::vector<std::string> names;
  Read([&](engine::TokenReader& reader) {
    const bool is_list = reader.Accept("(") || reader.Accept("[");
    do {
      const bool is_string = reader.Peek().kind == engine::TokenKind::kString;
      names.push_back(is_string ? reader.Next().Value() : reader.Name());
      if (reader.Sees("(") || reader.Sees("::")) {
        reader.Fail("it takes plain columns. Give the expression a name in the query.");
      }
    } while (is_list && reader.Accept(",") && !reader.Peek().Closes());
    if (is_list && !reader.Accept("]")) {
      reader.Expect(")");
    }
  });
  return names;
}

std::vector<std::string> Option::DottedName() const {
  std::vector<std::string> parts;
  Read([&](engine::TokenReader& reader) {
    const bool is_string = reader.Peek().kind == engine::TokenKind::kString;
    const std::string text = is_string ? reader.Next().Value() : "";
    parts = is_string ? engine::TokenReader(text).DottedName() : reader.DottedName();
  });
  return parts;
}

std::vector<std::string> Option::Patterns() const {
  std::vector<std::string> patterns;
  for (const std::string& item : Expressions()) {
    const Option one(name_, item, place_);
    if (!item.starts_with('\'') && item.find('*') != std::string::npos) {
      FailExpecting("patterns in quotes, such as ('public.*')");
    }
    patterns.push_back(item.starts_with('\'') ? one.Text() : Join(one.DottedName(), "."));
  }
  return patterns;
}

std::vector<std::string> Option::Expressions() const {
  std::vector<std::string> items;
  engine::TokenReader reader(value_);
  if (reader.Accept("(") || reader.Accept("[") || reader.Accept("ARRAY [")) {
    while (!reader.AtEnd() && !reader.Peek().Closes()) {
      if (reader.Sees(",")) {
        FailExpecting("a list such as (a, b)");
      }
      items.emplace_back(reader.Until({","}));
      reader.Accept(",");
    }
    reader.Next();
  }
  // (a) + (b) only begins like a list.
  return reader.AtEnd() ? items : std::vector{value_};
}

Clause Clause::Read(engine::TokenReader& reader, const Place& start) {
  const Place place = PlaceOf(reader, start);
  Clause clause(Upper(reader.Name()), place);
  if (!reader.Accept("(")) {
    return clause;
  }
  while (!reader.Accept(")")) {
    const Place name_place = PlaceOf(reader, start);
    const std::string name = Lower(reader.Name());
    if (clause.Find(name) != nullptr) {
      name_place.Fail(fmt::format("{} is given twice", name));
    }
    if (!reader.Accept("=")) {
      reader.Accept(":=");
    }
    // An option without a value is a flag that is set.
    const bool is_bare = reader.Peek().IsAny({",", ")"});
    const Place value_place = is_bare ? name_place : PlaceOf(reader, start);
    clause.options_.emplace_back(name, std::string(is_bare ? "true" : reader.Until({",", ";"})),
                                 value_place);
    if (!reader.Accept(",") && !reader.Sees(")")) {
      reader.FailExpecting(fmt::format("a comma or the ) that closes {}", clause.name_));
    }
  }
  return clause;
}

void Clause::Allow(const std::vector<std::string>& names) const {
  for (const Option& option : options_) {
    if (!ContainsIgnoreCase(names, option.name())) {
      option.place().Fail(
          fmt::format("{} has no option {}. {}", name_, option.name(),
                      names.empty() ? "It takes none." : Suggest(option.name(), names)));
    }
  }
}

void Clause::Refuse(const std::vector<std::string>& names, std::string_view circumstance) const {
  for (const std::string& name : names) {
    if (const Option* option = Find(name)) {
      option->place().Fail(fmt::format("{} has no effect {}. Remove it.", name, circumstance));
    }
  }
}

const Option* Clause::Find(std::string_view name) const {
  const auto found = std::ranges::find(options_, name, &Option::name);
  return found == options_.end() ? nullptr : &*found;
}

const Option& Clause::Require(std::string_view name, std::string_view example) const {
  const Option* option = Find(name);
  if (option == nullptr) {
    place_.Fail(fmt::format("{0} needs the option {1}, as in {0} ({1} {2})", name_, name, example));
  }
  return *option;
}

bool Clause::Flag(std::string_view name, bool fallback) const {
  const Option* option = Find(name);
  return option == nullptr ? fallback : option->Flag();
}

std::string Clause::Choice(std::string_view name, const std::vector<std::string>& choices) const {
  const Option* option = Find(name);
  return option == nullptr ? choices.front() : option->Choice(choices);
}

void Clause::FailUnknown(std::string_view what, const std::vector<std::string>& names) const {
  place_.Fail(fmt::format("there is no {} {}. {}", what, name_, Suggest(name_, names)));
}

std::string Clause::NormalForm(const std::vector<std::string>& left_out) const {
  std::vector<std::string> forms;
  for (const Option& option : options_) {
    if (ContainsIgnoreCase(left_out, option.name())) {
      continue;
    }
    std::string& form = forms.emplace_back(option.name());
    for (const engine::Token& token : engine::Tokenize(option.value())) {
      form += " " + (token.kind == engine::TokenKind::kWord ? Lower(token.text)
                                                            : std::string(token.text));
    }
  }
  std::ranges::sort(forms);
  return fmt::format("{}({})", name_, Join(forms, ","));
}

}  // namespace silt::project
