#include "engine/scan/table_functions.h"

#include "duckdb/parser/tableref/subqueryref.hpp"
#include "engine/client.h"
#include "engine/sql/parse.h"

namespace silt::engine {
namespace {

struct Definition final : duckdb::TableFunctionInfo {
  explicit Definition(const TableFunction& body) : function(body) {}
  const TableFunction& function;
};

duckdb::unique_ptr<duckdb::TableRef> Expand(duckdb::ClientContext& context,
                                            duckdb::TableFunctionBindInput& input) {
  const auto& definition = input.info->Cast<Definition>();
  Client& client = Client::Of(context);
  std::vector<Argument> arguments;
  for (const duckdb::Value& value : input.inputs) {
    arguments.push_back({.text = value.IsNull() ? std::nullopt : std::optional(value.ToString()),
                         .is_integer = value.type().IsIntegral()});
  }
  const Expansion& expansion = client.KeepForStatement(std::make_shared<Expansion>(
      client.Guard([&] { return definition.function(client.session(), arguments); })));
  return duckdb::make_uniq<duckdb::SubqueryRef>(ParseOneQuery(expansion.query));
}

}  // namespace

void RegisterTableFunctions(const Database& database, duckdb::ExtensionLoader& loader) {
  for (const auto& [name, body] : database.table_functions()) {
    duckdb::TableFunction function(duckdb::Identifier(name), {}, nullptr);
    function.GetSignature().AddArgs("arguments", duckdb::LogicalType::ANY);
    function.bind_replace = Expand;
    function.function_info = duckdb::make_shared_ptr<Definition>(body);
    loader.RegisterFunction(function);
  }
}

}  // namespace silt::engine
