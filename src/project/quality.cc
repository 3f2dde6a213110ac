#include "project/quality.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "project/builtin_audits.h"

namespace silt::project {
namespace {

RowRule::Action ReadAction(engine::TokenReader& reader) {
  if (!reader.Accept("ON VIOLATION")) {
    return RowRule::Action::kCount;
  }
  if (reader.Accept("DROP ROW")) {
    return RowRule::Action::kDrop;
  }
  if (reader.Accept("FAIL UPDATE")) {
    return RowRule::Action::kFail;
  }
  if (!reader.Accept("QUARANTINE")) {
    reader.FailExpecting("DROP ROW, QUARANTINE or FAIL UPDATE");
  }
  return RowRule::Action::kQuarantine;
}

// An argument that is an expression must stay one wherever it is put.
std::string AsOneValue(const std::string& sql) {
  engine::TokenReader reader(sql);
  if (reader.Peek().IsName()) {
    reader.DottedName();
  } else if (reader.Sees("(")) {
    reader.Parenthesized();
  } else {
    reader.Next();
  }
  return reader.AtEnd() ? sql : "(" + sql + ")";
}

Audit UsersAudit(const Clause& call, const AuditDefinition& definition, Scope scope,
                 std::set<std::string>& batch_macros) {
  scope.arguments = definition.defaults;
  const std::string text = Lower(definition.query.text);
  for (const Option& argument : call.options()) {
    if (argument.name() != "blocking" && text.find(argument.name()) == std::string::npos) {
      argument.place().Fail(fmt::format("the audit {} does not use @{}. Remove that argument.",
                                        Lower(call.name()), argument.name()));
    }
    scope.arguments[argument.name()] = argument.value();
  }
  for (auto& [name, value] : scope.arguments) {
    value = AsOneValue(value);
  }
  const auto expand = [&] { return ExpandVariables(definition.query.text, scope, batch_macros); };
  return {.name = Lower(call.name()),
          .place = call.place(),
          .is_blocking = call.Flag("blocking", definition.is_blocking),
          .query = AtPlace(definition.query.place, expand)};
}

}  // namespace

std::vector<RowRule> ReadRowRules(const Option& option) {
  std::vector<RowRule> rules;
  option.Read([&](engine::TokenReader& reader) {
    reader.Expect("(");
    do {
      reader.Accept("CONSTRAINT");
      RowRule rule{.place = option.place()};
      rule.place.line += engine::LineAt(reader.sql(), reader.Peek().offset) - 1;
      rule.name = reader.Name();
      reader.Expect("EXPECT");
      rule.condition = reader.Parenthesized();
      rule.action = ReadAction(reader);
      for (const RowRule& earlier : rules) {
        if (EqualsIgnoreCase(earlier.name, rule.name)) {
          rule.place.Fail(fmt::format("two constraints are named {}. Rename one.", rule.name));
        }
      }
      rules.push_back(std::move(rule));
    } while (reader.Accept(",") && !reader.Sees(")"));
    reader.Expect(")");
  });
  return rules;
}

std::vector<Audit> ReadAudits(const Option& option, const Library& library,
                              const AuditDefinitions& own, std::set<std::string>& batch_macros) {
  std::vector<Clause> calls;
  option.Read([&](engine::TokenReader& reader) {
    const bool is_list = reader.Accept("(") || reader.Accept("[") || reader.Accept("ARRAY [");
    while (!reader.AtEnd() && !reader.Peek().Closes() && (calls.empty() || reader.Accept(","))) {
      if (!reader.Peek().Closes()) {
        calls.push_back(Clause::Read(reader, option.place()));
      }
    }
    if (is_list && !reader.Accept("]")) {
      reader.Expect(")");
    }
  });
  AuditDefinitions defined = own;
  defined.insert(library.audits.begin(), library.audits.end());
  std::vector<Audit> audits;
  for (const Clause& call : calls) {
    if (const auto found = defined.find(Lower(call.name())); found != defined.end()) {
      audits.push_back(UsersAudit(call, found->second, library.scope, batch_macros));
    } else if (const auto built_in = BuiltInAudits(call); !built_in.empty()) {
      audits.insert(audits.end(), built_in.begin(), built_in.end());
    } else {
      std::vector<std::string> names = BuiltInAuditNames();
      std::ranges::copy(std::views::keys(defined), std::back_inserter(names));
      call.place().Fail(fmt::format("there is no audit {}. {}", Lower(call.name()),
                                    Suggest(Lower(call.name()), names)));
    }
  }
  return audits;
}

Audit GrainAudit(const Option& option) {
  const std::vector<std::string> columns = option.Names();
  return {.name = "grain",
          .place = option.place(),
          .query = RepeatedValues(engine::QuoteNames(columns), "@this_model"),
          .group_columns = columns};
}

}  // namespace silt::project
