#include "engine/scan/plain_variants.h"

#include <utility>

#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/function/cast/cast_function_set.hpp"
#include "duckdb/function/function_binder.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "duckdb/planner/expression/bound_reference_expression.hpp"

namespace silt::engine {
namespace {

using duckdb::LogicalType;
using OwnedExpression = duckdb::unique_ptr<duckdb::Expression>;

LogicalType Layout(bool has_value_first) {
  return LogicalType::STRUCT({{has_value_first ? "value" : "metadata", LogicalType::BLOB},
                              {has_value_first ? "metadata" : "value", LogicalType::BLOB}});
}

template <typename... Arguments>
OwnedExpression Call(duckdb::ClientContext& context, const char* name, Arguments... arguments) {
  duckdb::vector<OwnedExpression> list;
  (list.push_back(std::move(arguments)), ...);
  return duckdb::FunctionBinder(context).BindScalarFunction(DEFAULT_SCHEMA, name, std::move(list));
}

struct Decoder final : duckdb::FunctionLocalState {
  Decoder(duckdb::ClientContext& context, const LogicalType& layout) : executor(context) {
    const auto part = [&](const char* name) {
      return Call(context, "struct_extract",
                  duckdb::make_uniq<duckdb::BoundReferenceExpression>(layout, 0U),
                  duckdb::make_uniq<duckdb::BoundConstantExpression>(duckdb::Value(name)));
    };
    expression = Call(context, "variant_bytes_to_variant",
                      Call(context, "||", part("metadata"), part("value")));
    executor.AddExpression(*expression);
  }

  OwnedExpression expression;
  duckdb::ExpressionExecutor executor;
};

bool Decode(duckdb::Vector& source, duckdb::Vector& result, duckdb::idx_t count,
            duckdb::CastParameters& parameters) {
  duckdb::DataChunk input;
  input.InitializeEmpty({source.GetType()});
  input.data[0].Reference(source);
  input.SetChildCardinality(count);
  parameters.local_state->Cast<Decoder>().executor.ExecuteExpression(input, result);
  return true;
}

template <bool kHasValueFirst>
void Register(duckdb::CastFunctionSet& casts) {
  casts.RegisterCastFunction(
      Layout(kHasValueFirst), LogicalType::VARIANT(),
      duckdb::BoundCastInfo(Decode, nullptr,
                            [](duckdb::CastLocalStateParameters& parameters)
                                -> duckdb::unique_ptr<duckdb::FunctionLocalState> {
                              return duckdb::make_uniq<Decoder>(*parameters.context,
                                                                Layout(kHasValueFirst));
                            }));
}

}  // namespace

bool IsPlainVariant(const LogicalType& type) {
  return type.id() == duckdb::LogicalTypeId::STRUCT &&
         (type == Layout(true) || type == Layout(false));
}

void RegisterPlainVariants(duckdb::DatabaseInstance& database) {
  duckdb::CastFunctionSet& casts = duckdb::CastFunctionSet::Get(database);
  Register<true>(casts);
  Register<false>(casts);
}

}  // namespace silt::engine
