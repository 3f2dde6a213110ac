#include "engine/functions.h"

#include <cmath>

#include "base/decimal_text.h"
#include "duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/scalar_macro_catalog_entry.hpp"
#include "duckdb/common/crypto/md5.hpp"
#include "duckdb/common/vector_operations/binary_executor.hpp"
#include "duckdb/common/vector_operations/ternary_executor.hpp"
#include "duckdb/function/scalar_macro_function.hpp"
#include "engine/index/shape.h"
#include "engine/md5.h"

namespace silt::engine {
namespace {

using duckdb::hugeint_t;

// DuckDB's avg divides in long double, but for values that it holds in 16 bits.
void Average(duckdb::DataChunk& arguments, duckdb::ExpressionState& /*state*/,
             duckdb::Vector& result) {
  const duckdb::LogicalType& type = arguments.data[0].GetType();
  if (type.id() != duckdb::LogicalTypeId::DECIMAL ||
      type.InternalType() != duckdb::PhysicalType::INT128) {
    throw duckdb::InvalidInputException("this function is for silt's own use");
  }
  const auto scale = duckdb::Hugeint::Cast<double>(
      duckdb::Hugeint::POWERS_OF_TEN[duckdb::DecimalType::GetScale(type)]);
  duckdb::TernaryExecutor::Execute<hugeint_t, int64_t, bool, double>(
      arguments.data[0], arguments.data[1], arguments.data[2], result,
      [&](hugeint_t sum, int64_t count, bool is_narrow) {
        return is_narrow ? duckdb::Hugeint::Cast<double>(sum) / (static_cast<double>(count) * scale)
                         : static_cast<double>(duckdb::Hugeint::Cast<long double>(sum) /
                                               (static_cast<long double>(count) * scale));
      });
}

void WriteDecimalText(duckdb::DataChunk& arguments, duckdb::ExpressionState& /*state*/,
                      duckdb::Vector& result) {
  duckdb::BinaryExecutor::Execute<duckdb::string_t, int16_t, duckdb::string_t>(
      arguments.data[0], arguments.data[1], result, [&](duckdb::string_t bytes, int16_t scale) {
        return duckdb::StringVector::AddString(
            result, DecimalText({bytes.GetData(), bytes.GetSize()}, scale));
      });
}

void HashHalf(duckdb::DataChunk& arguments, duckdb::ExpressionState& /*state*/,
              duckdb::Vector& result) {
  duckdb::TernaryExecutor::Execute<duckdb::string_t, int64_t, bool, int64_t>(
      arguments.data[0], arguments.data[1], arguments.data[2], result,
      [](duckdb::string_t bytes, int64_t seed, bool is_upper) {
        const Digest digest = HashBytes({bytes.GetData(), bytes.GetSize()}, seed);
        return static_cast<int64_t>(is_upper ? digest.high : digest.low);
      });
}

FunctionFacts FactsOf(duckdb::CatalogEntry& entry) {
  using Kind = FunctionFacts::Kind;
  if (entry.type == duckdb::CatalogType::AGGREGATE_FUNCTION_ENTRY) {
    return {Kind::kAggregate};
  }
  if (entry.type == duckdb::CatalogType::SCALAR_FUNCTION_ENTRY) {
    const auto& overloads = entry.Cast<duckdb::ScalarFunctionCatalogEntry>().functions.functions;
    const bool is_stable = std::ranges::any_of(overloads, [](const auto& function) {
      return function->GetStability() == duckdb::FunctionStability::CONSISTENT;
    });
    return {is_stable ? Kind::kPlain : Kind::kVolatile};
  }
  if (entry.type != duckdb::CatalogType::MACRO_ENTRY) {
    return {};
  }
  FunctionFacts facts{Kind::kMacro};
  for (const auto& macro : entry.Cast<duckdb::ScalarMacroCatalogEntry>().macros) {
    FunctionFacts::Overload& overload = facts.overloads.emplace_back();
    for (const auto& parameter : macro->parameters) {
      overload.parameters.push_back(parameter->GetName().GetIdentifierName());
    }
    overload.body = macro->Cast<duckdb::ScalarMacroFunction>().expression->ToString();
    overload.is_typed = std::ranges::any_of(macro->types, [](const duckdb::LogicalType& type) {
      return type.id() != duckdb::LogicalTypeId::UNKNOWN;
    });
  }
  return facts;
}

}  // namespace

void RegisterScalarFunctions(duckdb::ExtensionLoader& loader) {
  using duckdb::LogicalType;
  loader.RegisterFunction(duckdb::ScalarFunction(
      kAverageFunction, {LogicalType::ANY, LogicalType::BIGINT, LogicalType::BOOLEAN},
      LogicalType::DOUBLE, Average));
  loader.RegisterFunction(duckdb::ScalarFunction(kDecimalTextFunction,
                                                 {LogicalType::BLOB, LogicalType::SMALLINT},
                                                 LogicalType::VARCHAR, WriteDecimalText));
  loader.RegisterFunction(duckdb::ScalarFunction(
      kHashFunction, {LogicalType::BLOB, LogicalType::BIGINT, LogicalType::BOOLEAN},
      LogicalType::BIGINT, HashHalf));
}

FunctionFacts DescribeFunction(Client& client, const std::string& name) {
  FunctionFacts facts;
  duckdb::ClientContext& context = *client.connection().context;
  context.RunFunctionInTransaction([&] {
    const duckdb::EntryLookupInfo lookup(duckdb::CatalogType::SCALAR_FUNCTION_ENTRY,
                                         duckdb::QualifiedName(duckdb::Identifier(name)));
    auto entry = duckdb::Catalog::GetEntry(context, lookup, duckdb::OnEntryNotFound::RETURN_NULL);
    facts = entry ? FactsOf(*entry) : FunctionFacts();
  });
  return facts;
}

std::string Md5(std::string_view bytes) {
  duckdb::MD5Context context;
  context.Add(duckdb::const_data_ptr_cast(bytes.begin()), bytes.size());
  std::string digest(duckdb::MD5Context::MD5_HASH_LENGTH_BINARY, '\0');
  context.Finish(duckdb::data_ptr_cast(digest.data()));
  return digest;
}

}  // namespace silt::engine
