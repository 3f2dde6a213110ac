#include "engine/table_functions.h"

#include "duckdb/parser/tableref/subqueryref.hpp"
#include "engine/database.h"
#include "engine/parse.h"

namespace silt::engine {
namespace {

struct Definition final : duckdb::TableFunctionInfo {
  Definition(Database& owner, const TableFunction& body) : database(owner), function(body) {}
  Database& database;
  const TableFunction& function;
};

duckdb::unique_ptr<duckdb::TableRef> Expand(duckdb::ClientContext& /*context*/,
                                            duckdb::TableFunctionBindInput& input) {
  const auto& definition = input.info->Cast<Definition>();
  std::vector<Argument> arguments;
  for (const duckdb::Value& value : input.inputs) {
    arguments.push_back({.text = value.IsNull() ? std::nullopt : std::optional(value.ToString()),
                         .is_integer = value.type().IsIntegral()});
  }
  const Expansion& expansion = definition.database.KeepForStatement(std::make_shared<Expansion>(
      definition.database.Guard([&] { return definition.function(arguments); })));
  return duckdb::make_uniq<duckdb::SubqueryRef>(ParseOneQuery(expansion.query));
}

}  // namespace

void RegisterTableFunctions(Database& database, duckdb::ExtensionLoader& loader) {
  for (const auto& [name, body] : database.table_functions) {
    duckdb::TableFunction function(duckdb::Identifier(name), {}, nullptr);
    function.GetSignature().AddArgs("arguments", duckdb::LogicalType::ANY);
    function.bind_replace = Expand;
    function.function_info = duckdb::make_shared_ptr<Definition>(database, body);
    loader.RegisterFunction(function);
  }
}

}  // namespace silt::engine
