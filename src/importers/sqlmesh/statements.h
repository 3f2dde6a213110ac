#pragma once

#include <string>
#include <vector>

#include "importers/conversion.h"

namespace silt::importers::sqlmesh {

// A statement of a model's or audit's file. Together they make up the file's whole text.
struct Statement {
  std::string gap;  // The blanks and comments before it.
  std::string sql;  // Empty for what follows the last one.
  std::string end;  // Up to and with its semicolon.
  Place place;

  // `phrase` is keywords and symbols separated by spaces.
  bool StartsWith(std::string_view phrase) const;
  bool IsQuery() const;
  // Keeps only the comments before it.
  void Remove();
};

// Malformed SQL is Unconvertible.
std::vector<Statement> ReadStatements(const ProjectFolder& original, const std::string& file);
std::string JoinStatements(const std::vector<Statement>& statements);

}  // namespace silt::importers::sqlmesh
