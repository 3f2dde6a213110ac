#include "engine/file_filter.h"

#include <cmath>
#include <variant>

#include "duckdb/planner/expression/bound_operator_expression.hpp"
#include "duckdb/planner/filter/conjunction_filter.hpp"
#include "duckdb/planner/filter/constant_filter.hpp"
#include "duckdb/planner/filter/expression_filter.hpp"
#include "duckdb/planner/filter/in_filter.hpp"
#include "duckdb/planner/filter/optional_filter.hpp"
#include "duckdb/planner/filter/struct_filter.hpp"
#include "engine/types.h"

namespace silt::engine {
namespace {

using delta::TypeId;
using duckdb::ExpressionType;
using duckdb::PhysicalType;
using duckdb::TableFilter;
using duckdb::TableFilterType;
using duckdb::Value;

// A value in a form that compares as SQL does. NaN has none.
using Key = std::variant<__int128, double, std::string>;

std::optional<Key> KeyOf(const Value& value) {
  if (value.IsNull()) {
    return std::nullopt;
  }
  switch (value.type().InternalType()) {
    case PhysicalType::BOOL:
      return __int128{value.GetValueUnsafe<bool>() ? 1 : 0};
    case PhysicalType::INT8:
      return __int128{value.GetValueUnsafe<int8_t>()};
    case PhysicalType::INT16:
      return __int128{value.GetValueUnsafe<int16_t>()};
    case PhysicalType::INT32:
      return __int128{value.GetValueUnsafe<int32_t>()};
    case PhysicalType::INT64:
      return __int128{value.GetValueUnsafe<int64_t>()};
    case PhysicalType::INT128: {
      const auto number = value.GetValueUnsafe<duckdb::hugeint_t>();
      return (__int128{number.upper} << 64U) + number.lower;
    }
    case PhysicalType::FLOAT:
    case PhysicalType::DOUBLE: {
      const auto number = value.GetValue<double>();
      return std::isnan(number) ? std::nullopt : std::optional<Key>(number);
    }
    case PhysicalType::VARCHAR:
      return duckdb::StringValue::Get(value);
    default:
      return std::nullopt;
  }
}

// Writers cut timestamps to milliseconds and strings to a prefix, and pass numbers through a float
// or a double. So each bound is moved outwards by as much as they may have lost.
std::optional<Key> Loosen(const std::optional<delta::Bound>& bound, const delta::DataType& type,
                          int direction) {
  if (!bound || type.IsNested() || type.id == TypeId::kBinary) {
    return std::nullopt;
  }
  if (type.id == TypeId::kString) {
    std::string text = bound->text;
    for (const std::string_view cut_marker : {"\xEF\xBF\xBD", "\x7F", "?"}) {
      if (text.ends_with(cut_marker)) {
        text.resize(text.size() - cut_marker.size());
      }
    }
    return direction > 0 ? text + "\xFF" : text;
  }
  Value value(bound->text);
  if (!value.DefaultTryCastAs(type.IsTimestamp() ? duckdb::LogicalType::TIMESTAMP_TZ
                                                 : ToDuckDbType(type))) {
    return std::nullopt;
  }
  std::optional<Key> key = KeyOf(value);
  if (auto* real = key ? std::get_if<double>(&*key) : nullptr; real && std::isfinite(*real)) {
    *real += direction * std::abs(*real) * 1e-6;
  } else if (auto* whole = key ? std::get_if<__int128>(&*key) : nullptr) {
    const __int128 magnitude = *whole < 0 ? -*whole : *whole;
    *whole += direction * (type.IsTimestamp() ? 1000 : magnitude / 1'000'000'000'000'000 * 2);
  }
  return key;
}

// What one column of one file may hold.
struct Contents {
  bool nulls = true;
  bool values = true;  // Other than NaN.
  std::optional<Key> min;
  std::optional<Key> max;
  std::optional<Value> constant;
};

// Not all writers let NaN, which sorts above all numbers, into the maximum. So a test is also told
// to answer for NaN alone.
using Test = std::function<bool(const Contents&, bool only_nan)>;
using FileTest = std::function<bool(const delta::FileAction&, const delta::Statistics&)>;

bool Anything(const Contents& /*contents*/, bool /*only_nan*/) {
  return true;
}

bool MayCompare(const Contents& contents, ExpressionType comparison, const Key& key) {
  const auto& min = contents.min;
  const auto& max = contents.max;
  switch (comparison) {
    case ExpressionType::COMPARE_EQUAL:
      return (!min || *min <= key) && (!max || *max >= key);
    case ExpressionType::COMPARE_NOTEQUAL:
      return min != key || max != key;
    case ExpressionType::COMPARE_LESSTHAN:
      return !min || *min < key;
    case ExpressionType::COMPARE_LESSTHANOREQUALTO:
      return !min || *min <= key;
    case ExpressionType::COMPARE_GREATERTHAN:
      return !max || *max > key;
    default:
      return !max || *max >= key;
  }
}

Test CompareTest(const duckdb::ConstantFilter& filter) {
  const auto key = KeyOf(filter.constant);
  const ExpressionType comparison = filter.comparison_type;
  if (!key || comparison < ExpressionType::COMPARE_EQUAL ||
      comparison > ExpressionType::COMPARE_GREATERTHANOREQUALTO) {
    return Anything;
  }
  const bool nan_passes = comparison == ExpressionType::COMPARE_NOTEQUAL ||
                          comparison == ExpressionType::COMPARE_GREATERTHAN ||
                          comparison == ExpressionType::COMPARE_GREATERTHANOREQUALTO;
  return [=, key = *key](const Contents& contents, bool only_nan) {
    return only_nan ? nan_passes : contents.values && MayCompare(contents, comparison, key);
  };
}

Test InTest(const duckdb::InFilter& filter) {
  std::set<Key> keys;
  for (const Value& value : filter.values) {
    const auto key = KeyOf(value);
    if (!key) {
      return Anything;
    }
    keys.insert(*key);
  }
  return [keys](const Contents& contents, bool only_nan) {
    const auto first = contents.min ? keys.lower_bound(*contents.min) : keys.begin();
    return !only_nan && contents.values && first != keys.end() &&
           (!contents.max || *first <= *contents.max);
  };
}

bool MayBeNull(const Contents& contents, bool only_nan) {
  return !only_nan && contents.nulls;
}

bool MayHaveValue(const Contents& contents, bool only_nan) {
  return only_nan || contents.values;
}

Test ExpressionTest(duckdb::ClientContext& context, const TableFilter& filter) {
  const duckdb::Expression& root = *filter.Cast<duckdb::ExpressionFilter>().expr;
  const bool asks_null = root.type == ExpressionType::OPERATOR_IS_NULL;
  if ((asks_null || root.type == ExpressionType::OPERATOR_IS_NOT_NULL) &&
      root.Cast<duckdb::BoundOperatorExpression>().children[0]->type == ExpressionType::BOUND_REF) {
    return asks_null ? MayBeNull : MayHaveValue;
  }
  return [&context, copy = std::shared_ptr<TableFilter>(filter.Copy())](const Contents& contents,
                                                                        bool /*only_nan*/) {
    try {
      return !contents.constant || copy->Cast<duckdb::ExpressionFilter>().EvaluateWithConstant(
                                       context, *contents.constant);
    } catch (const std::exception&) {
      return true;  // The scan reports it, if the file has a row to fail on.
    }
  };
}

Test ValueTest(duckdb::ClientContext& context, const TableFilter& filter) {
  switch (filter.filter_type) {
    case TableFilterType::CONSTANT_COMPARISON:
      return CompareTest(filter.Cast<duckdb::ConstantFilter>());
    case TableFilterType::IN_FILTER:
      return InTest(filter.Cast<duckdb::InFilter>());
    case TableFilterType::EXPRESSION_FILTER:
      return ExpressionTest(context, filter);
    case TableFilterType::IS_NULL:
      return MayBeNull;
    case TableFilterType::IS_NOT_NULL:
      return MayHaveValue;
    case TableFilterType::OPTIONAL_FILTER: {
      const auto& child = filter.Cast<duckdb::OptionalFilter>().child_filter;
      return child ? ValueTest(context, *child) : Anything;
    }
    case TableFilterType::CONJUNCTION_AND:
    case TableFilterType::CONJUNCTION_OR: {
      std::vector<Test> parts;
      for (const auto& child :
           static_cast<const duckdb::ConjunctionFilter&>(filter).child_filters) {
        parts.push_back(ValueTest(context, *child));
      }
      const bool needs_all = filter.filter_type == TableFilterType::CONJUNCTION_AND;
      return [parts, needs_all](const Contents& contents, bool only_nan) {
        const auto passes = [&](const Test& part) { return part(contents, only_nan); };
        return needs_all ? std::ranges::all_of(parts, passes) : std::ranges::any_of(parts, passes);
      };
    }
    default:
      return Anything;
  }
}

Contents StoredContents(const delta::Statistics& statistics, const delta::ColumnPath& path,
                        const delta::DataType& type) {
  const auto found = statistics.columns.find(path);
  if (found == statistics.columns.end() || type.IsNested()) {
    return {};
  }
  const delta::ColumnStatistics& column = found->second;
  return {.nulls = column.null_count != 0,
          .values = !column.null_count || column.null_count != statistics.row_count,
          .min = Loosen(column.min, type, -1),
          .max = Loosen(column.max, type, 1)};
}

class FilterBuilder {
 public:
  FilterBuilder(duckdb::ClientContext& context, delta::ColumnMapping mapping)
      : context_(context), mapping_(mapping) {}

  void AddPartitionColumn(const delta::Field& column, const TableFilter& filter) {
    tests_.emplace_back([test = ValueTest(context_, filter), column, mapping = mapping_](
                            const delta::FileAction& file, const delta::Statistics& /*none*/) {
      const auto value = PartitionValue(file, column, mapping);
      if (!value) {
        return true;
      }
      const auto key = KeyOf(*value);
      const bool is_nan = !key && !value->IsNull();
      return test({value->IsNull(), key.has_value(), key, key, value}, is_nan);
    });
  }

  void AddStoredColumn(const delta::Field& column, const TableFilter& filter,
                       delta::ColumnPath path) {
    needs_statistics_ = true;
    if (filter.filter_type == TableFilterType::CONJUNCTION_AND && column.type.IsNested()) {
      for (const auto& child : filter.Cast<duckdb::ConjunctionAndFilter>().child_filters) {
        AddStoredColumn(column, *child, path);
      }
      return;
    }
    path.push_back(delta::PhysicalName(column, mapping_));
    if (filter.filter_type == TableFilterType::STRUCT_EXTRACT) {
      const auto& extract = filter.Cast<duckdb::StructFilter>();
      AddStoredColumn(column.type.children.at(extract.child_idx), *extract.child_filter, path);
      return;
    }
    tests_.emplace_back(
        [test = ValueTest(context_, filter), path, type = column.type](
            const delta::FileAction& /*file*/, const delta::Statistics& statistics) {
          const Contents contents = StoredContents(statistics, path, type);
          return test(contents, false) ||
                 (type.IsFloating() && contents.values && test(contents, true));
        });
  }

  delta::ReadSet Build() const {
    return [tests = tests_, parses = needs_statistics_](const delta::FileAction& file) {
      const auto statistics = parses ? delta::Statistics::Parse(file.stats) : delta::Statistics();
      return std::ranges::all_of(tests,
                                 [&](const FileTest& test) { return test(file, statistics); });
    };
  }

 private:
  duckdb::ClientContext& context_;
  delta::ColumnMapping mapping_;
  std::vector<FileTest> tests_;
  bool needs_statistics_ = false;
};

}  // namespace

delta::ReadSet MakeFileFilter(duckdb::ClientContext& context, const ScanSpec& spec,
                              const duckdb::vector<duckdb::column_t>& column_ids,
                              const duckdb::TableFilterSet& filters) {
  FilterBuilder builder(context, spec.mapping);
  for (const auto& [index, filter] : filters.filters) {
    if (duckdb::IsVirtualColumn(column_ids[index])) {
      continue;
    }
    const delta::Field& column = spec.schema[column_ids[index]];
    if (spec.IsPartitionColumn(column)) {
      builder.AddPartitionColumn(column, *filter);
    } else {
      builder.AddStoredColumn(column, *filter, {});
    }
  }
  return builder.Build();
}

duckdb::unique_ptr<TableFilter> MakeRangeFilter(const ScanSpec& spec, const delta::Field& column) {
  const auto found = spec.wanted_ranges.find(column.name);
  if (found == spec.wanted_ranges.end()) {
    return nullptr;
  }
  auto any = duckdb::make_uniq<duckdb::ConjunctionOrFilter>();
  for (const auto& [least, greatest] : found->second) {
    auto both = duckdb::make_uniq<duckdb::ConjunctionAndFilter>();
    for (const auto& [text, comparison] :
         {std::pair(least, ExpressionType::COMPARE_GREATERTHANOREQUALTO),
          {greatest, ExpressionType::COMPARE_LESSTHANOREQUALTO}}) {
      Value value(text);
      if (!value.DefaultTryCastAs(ToDuckDbType(column.type))) {
        return nullptr;
      }
      both->child_filters.push_back(duckdb::make_uniq<duckdb::ConstantFilter>(comparison, value));
    }
    any->child_filters.push_back(std::move(both));
  }
  return duckdb::make_uniq<duckdb::OptionalFilter>(std::move(any));
}

delta::ReadSet MakeRangeTest(duckdb::ClientContext& context, const ScanSpec& spec) {
  duckdb::vector<duckdb::column_t> column_ids;
  duckdb::TableFilterSet filters;
  for (size_t i = 0; i < spec.schema.size(); ++i) {
    column_ids.push_back(i);
    if (auto filter = MakeRangeFilter(spec, spec.schema[i])) {
      filters.filters[i] = std::move(filter);
    }
  }
  return MakeFileFilter(context, spec, column_ids, filters);
}

}  // namespace silt::engine
