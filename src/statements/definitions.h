#pragma once

#include "engine/sql/definitions.h"
#include "statements/statement.h"

// The parts of a table's definition that CREATE TABLE and ALTER TABLE share.
namespace silt::statements {

// What follows a column's name: its type, then NOT NULL, DEFAULT, GENERATED ALWAYS AS and COMMENT.
schema::Field ReadColumn(Statement& statement, std::string name);
// What follows CONSTRAINT: name CHECK (condition). Returns the name.
std::string ReadCheck(Statement& statement, lake::Metadata& metadata);
// Throws if the table would lie inside another or hold one, whose files VACUUM would take for
// garbage.
void CheckNotNested(engine::Warehouse& warehouse, const engine::TableName& name);
// Throws if silt could not enforce a constraint, default or generated column of the table.
void CheckEnforceable(engine::Session& session, const lake::Metadata& metadata);

// What follows CLUSTER BY.
std::vector<std::vector<std::string>> ReadClustering(Statement& statement);

}  // namespace silt::statements
