#include "importers/sqlmesh/statements.h"

#include "base/strings.h"

namespace silt::importers::sqlmesh {

bool Statement::StartsWith(std::string_view phrase) const {
  return engine::TokenReader(sql).Sees(phrase);
}

bool Statement::IsQuery() const {
  return engine::TokenReader(sql).Peek().IsAny({"SELECT", "WITH", "FROM", "VALUES", "PIVOT", "("});
}

void Statement::Remove() {
  gap.erase(gap.find_last_not_of(" \t\n") + 1);
  gap += gap.empty() ? "" : "\n";
  sql.clear();
  end.clear();
}

std::vector<Statement> ReadStatements(const ProjectFolder& original, const std::string& file) {
  const std::string text = original.Text(file);
  std::vector<Statement> statements;
  try {
    engine::TokenReader reader(text);
    size_t copied = 0;
    const auto up_to = [&](size_t end) {
      const size_t from = std::exchange(copied, end);
      return text.substr(from, end - from);
    };
    while (!reader.AtEnd()) {
      Statement statement{.gap = up_to(reader.Peek().offset)};
      statement.place = {file, engine::LineAt(text, copied)};
      // A header needs no semicolon.
      if (reader.Sees("MODEL (") || reader.Sees("AUDIT (")) {
        reader.Next();
        reader.Parenthesized();
      } else {
        while (!reader.AtEnd() && !reader.Sees(";")) {
          reader.Next();
        }
      }
      statement.sql = up_to(std::max(copied, reader.Previous().end()));
      statement.end = reader.Accept(";") ? up_to(reader.Previous().end()) : "";
      statements.push_back(statement);
    }
    statements.push_back({.gap = up_to(text.size()), .place = {file}});
  } catch (const engine::SqlError& error) {
    throw Unconvertible({file, error.line()}, error.what(), "Mend its SQL");
  }
  return statements;
}

std::string JoinStatements(const std::vector<Statement>& statements) {
  std::string text;
  for (const Statement& statement : statements) {
    text += statement.gap + statement.sql + statement.end;
  }
  return text;
}

}  // namespace silt::importers::sqlmesh
