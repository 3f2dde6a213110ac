#include "engine/scan/file_filter.h"

#include <cmath>
#include <variant>

#include "duckdb/function/scalar/struct_utils.hpp"
#include "duckdb/planner/expression/list.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/filter/expression_filter.hpp"
#include "duckdb/planner/filter/table_filter_functions.hpp"
#include "engine/types.h"

namespace silt::engine {
namespace {

using duckdb::Expression;
using duckdb::ExpressionClass;
using duckdb::ExpressionFilter;
using duckdb::ExpressionType;
using duckdb::PhysicalType;
using duckdb::TableFilter;
using duckdb::Value;
using schema::TypeId;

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
std::optional<Key> Loosen(const std::optional<schema::Bound>& bound, const schema::DataType& type,
                          int direction) {
  if (!bound || type.IsNested() || type.id == TypeId::kBinary || type.id == TypeId::kVariant) {
    return std::nullopt;
  }
  if (type.id == TypeId::kString) {
    // The file was written while the column held numbers, which sort in another order.
    if (!bound->quoted) {
      return std::nullopt;
    }
    std::string text = bound->text;
    for (const std::string_view cut_marker : {"\xEF\xBF\xBD", "\x7F", "?"}) {
      if (text.ends_with(cut_marker)) {
        text.resize(text.size() - cut_marker.size());
      }
    }
    return direction > 0 ? text + "\xFF" : text;
  }
  const auto value = Value(bound->text)
                         .DefaultTryCastAs(type.IsTimestamp() ? duckdb::LogicalType::TIMESTAMP_TZ
                                                              : ToDuckDbType(type));
  std::optional<Key> key = value ? KeyOf(*value) : std::nullopt;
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
  std::optional<schema::Bucket> bucket;

  bool IsInBucket(const Key& key) const {
    if (const auto* text = bucket ? std::get_if<std::string>(&key) : nullptr) {
      return bucket->Holds(*text);
    }
    const auto* number = std::get_if<__int128>(&key);
    return !bucket || number == nullptr || bucket->Holds(static_cast<int64_t>(*number));
  }
};

// Not all writers let NaN, which sorts above all numbers, into the maximum. So a test is also told
// to answer for NaN alone.
using Test = std::function<bool(const Contents&, bool only_nan)>;
using FileTest = std::function<bool(const schema::DataFile&, const schema::Statistics&)>;

bool Anything(const Contents& /*contents*/, bool /*only_nan*/) {
  return true;
}

bool MayCompare(const Contents& contents, ExpressionType comparison, const Key& key) {
  const auto& min = contents.min;
  const auto& max = contents.max;
  switch (comparison) {
    case ExpressionType::COMPARE_EQUAL:
      return (!min || *min <= key) && (!max || *max >= key) && contents.IsInBucket(key);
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

std::optional<Key> ConstantKey(const Expression& value) {
  return value.GetExpressionClass() == ExpressionClass::BOUND_CONSTANT
             ? KeyOf(value.Cast<duckdb::BoundConstantExpression>().GetValue())
             : std::nullopt;
}

Test CompareTest(ExpressionType comparison, const Expression& constant) {
  const auto key = ConstantKey(constant);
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

Test InTest(const duckdb::BoundOperatorExpression& test) {
  std::set<Key> keys;
  for (const auto& value : test.GetChildren() | std::views::drop(1)) {
    const auto key = ConstantKey(*value);
    if (!key) {
      return Anything;
    }
    keys.insert(*key);
  }
  return [keys](const Contents& contents, bool only_nan) {
    auto key = contents.min ? keys.lower_bound(*contents.min) : keys.begin();
    for (; key != keys.end() && (!contents.max || *key <= *contents.max); ++key) {
      if (contents.IsInBucket(*key)) {
        return !only_nan && contents.values;
      }
    }
    return false;
  };
}

bool MayBeNull(const Contents& contents, bool only_nan) {
  return !only_nan && contents.nulls;
}

bool MayHaveValue(const Contents& contents, bool only_nan) {
  return only_nan || contents.values;
}

Test Combined(std::vector<Test> parts, bool needs_all) {
  return [parts = std::move(parts), needs_all](const Contents& contents, bool only_nan) {
    const auto passes = [&](const Test& part) { return part(contents, only_nan); };
    return needs_all ? std::ranges::all_of(parts, passes) : std::ranges::any_of(parts, passes);
  };
}

// A partition's value can be put to any test.
Test ConstantTest(duckdb::ClientContext& context, const Expression& test) {
  return [&context, filter = std::make_shared<ExpressionFilter>(test.Copy())](
             const Contents& contents, bool /*only_nan*/) {
    try {
      return !contents.constant || filter->EvaluateWithConstant(context, *contents.constant);
    } catch (const std::exception&) {
      return true;  // The scan reports it, if the file has a row to fail on.
    }
  };
}

// The positions of the fields that lead from the filter's column to this value, if it is one.
std::optional<std::vector<size_t>> FieldPath(const Expression& value) {
  if (value.GetExpressionClass() == ExpressionClass::BOUND_REF) {
    return std::vector<size_t>();
  }
  duckdb::idx_t position = 0;
  if (value.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION ||
      !duckdb::TryGetStructExtractChildIndex(value.Cast<duckdb::BoundFunctionExpression>(),
                                             position)) {
    return std::nullopt;
  }
  auto path = FieldPath(*value.Cast<duckdb::BoundFunctionExpression>().GetChildren()[0]);
  if (path) {
    path->push_back(position);
  }
  return path;
}

// For the field at `path` within the filter's column. What concerns other fields is taken to pass.
// `evaluated` is for what bounds cannot answer.
Test ValueTest(const Expression& test, const std::vector<size_t>& path,
               const std::function<Test(const Expression&)>& evaluated) {
  const ExpressionType type = test.GetExpressionType();
  if (const auto child = ExpressionFilter::GetOptionalFilterChild(test)) {
    return ValueTest(*child, path, evaluated);
  }
  std::vector<const Expression*> operands;
  duckdb::ExpressionIterator::EnumerateChildren(
      test, [&](const Expression& child) { operands.push_back(&child); });
  if (test.GetExpressionClass() == ExpressionClass::BOUND_CONJUNCTION) {
    std::vector<Test> parts;
    parts.reserve(operands.size());
    for (const Expression* operand : operands) {
      parts.push_back(ValueTest(*operand, path, evaluated));
    }
    return Combined(std::move(parts), type == ExpressionType::CONJUNCTION_AND);
  }
  if (operands.empty() || FieldPath(*operands[0]) != path) {
    return evaluated(test);
  }
  if (type == ExpressionType::OPERATOR_IS_NULL || type == ExpressionType::OPERATOR_IS_NOT_NULL) {
    return type == ExpressionType::OPERATOR_IS_NULL ? MayBeNull : MayHaveValue;
  }
  if (type == ExpressionType::COMPARE_IN) {
    return InTest(test.Cast<duckdb::BoundOperatorExpression>());
  }
  if (type == ExpressionType::COMPARE_BETWEEN) {
    return Combined({CompareTest(ExpressionType::COMPARE_GREATERTHANOREQUALTO, *operands[1]),
                     CompareTest(ExpressionType::COMPARE_LESSTHANOREQUALTO, *operands[2])},
                    true);
  }
  if (duckdb::BoundComparisonExpression::IsComparison(test)) {
    return Combined({CompareTest(type, *operands[1]), evaluated(test)}, true);
  }
  // Those of a join or a LIMIT may change, and are not to be copied.
  return ExpressionFilter::IsOptionalExpression(test) ? Anything : evaluated(test);
}

void CollectFieldPaths(const Expression& test, std::set<std::vector<size_t>>& paths) {
  if (const auto path = FieldPath(test)) {
    paths.insert(*path);
  } else if (const auto child = ExpressionFilter::GetOptionalFilterChild(test)) {
    CollectFieldPaths(*child, paths);
  } else {
    duckdb::ExpressionIterator::EnumerateChildren(
        test, [&](const Expression& operand) { CollectFieldPaths(operand, paths); });
  }
}

Contents StoredContents(const schema::Statistics& statistics, const schema::ColumnPath& path,
                        const schema::DataType& type) {
  const auto found = statistics.columns.find(path);
  if (found == statistics.columns.end() || type.IsNested()) {
    return {};
  }
  const schema::ColumnStatistics& column = found->second;
  return {.nulls = column.null_count != 0,
          .values = !column.null_count || column.null_count != statistics.row_count,
          .min = Loosen(column.min, type, -1),
          .max = Loosen(column.max, type, 1),
          .bucket = column.bucket};
}

class FilterBuilder {
 public:
  FilterBuilder(duckdb::ClientContext& context, schema::ColumnMapping mapping)
      : context_(context), mapping_(mapping) {}

  void AddPartitionColumn(const schema::Field& column, const Expression& filter) {
    const auto evaluated = [this](const Expression& test) { return ConstantTest(context_, test); };
    tests_.emplace_back([test = ValueTest(filter, {}, evaluated), column, mapping = mapping_](
                            const schema::DataFile& file, const schema::Statistics& /*none*/) {
      const auto value = PartitionValue(file, column, mapping);
      if (!value) {
        return true;
      }
      const auto key = KeyOf(*value);
      const bool is_nan = !key && !value->IsNull();
      return test({value->IsNull(), key.has_value(), key, key, value}, is_nan);
    });
  }

  void AddStoredColumn(const schema::Field& column, const Expression& filter) {
    // A test lives until the commit, so it keeps no expression, which may hold a Bloom filter.
    const auto unknown = [](const Expression& /*test*/) { return Test(Anything); };
    std::set<std::vector<size_t>> fields;
    CollectFieldPaths(filter, fields);
    for (const std::vector<size_t>& positions : fields) {
      const schema::Field* field = &column;
      schema::ColumnPath path = {schema::PhysicalName(column, mapping_)};
      for (const size_t position : positions) {
        field = &field->type.children.at(position);
        path.push_back(schema::PhysicalName(*field, mapping_));
      }
      AddField(ValueTest(filter, positions, unknown), std::move(path), field->type);
    }
  }

  void AddField(Test test, schema::ColumnPath path, const schema::DataType& type) {
    needs_statistics_ = true;
    tests_.emplace_back(
        [test = std::move(test), path = std::move(path), type](
            const schema::DataFile& /*file*/, const schema::Statistics& statistics) {
          const Contents contents = StoredContents(statistics, path, type);
          return test(contents, false) ||
                 (type.IsFloating() && contents.values && test(contents, true));
        });
  }

  lake::ReadSet Build() const {
    return [tests = tests_, parses = needs_statistics_](const schema::DataFile& file) {
      const auto statistics = parses ? schema::Statistics::Parse(file.stats) : schema::Statistics();
      return std::ranges::all_of(tests,
                                 [&](const FileTest& test) { return test(file, statistics); });
    };
  }

 private:
  duckdb::ClientContext& context_;
  schema::ColumnMapping mapping_;
  std::vector<FileTest> tests_;
  bool needs_statistics_ = false;
};

}  // namespace

lake::ReadSet MakeFileFilter(duckdb::ClientContext& context, const ScanSpec& spec,
                             const duckdb::vector<duckdb::ColumnIndex>& column_ids,
                             const duckdb::TableFilterSet& filters) {
  FilterBuilder builder(context, spec.mapping);
  for (const auto& entry : filters) {
    const duckdb::ColumnIndex& id = column_ids[entry.GetIndex()];
    if (id.IsVirtualColumn()) {
      continue;
    }
    const schema::Field& column = spec.schema[id.GetPrimaryIndex()];
    const Expression& filter = *entry.Filter().Cast<ExpressionFilter>().expr;
    if (spec.IsPartitionColumn(column)) {
      builder.AddPartitionColumn(column, filter);
    } else {
      builder.AddStoredColumn(column, filter);
    }
  }
  return builder.Build();
}

duckdb::unique_ptr<TableFilter> MakeRangeFilter(const ScanSpec& spec, const schema::Field& column) {
  using Conjunction = duckdb::BoundConjunctionExpression;
  const auto found = spec.wanted_ranges.find(column.name);
  if (found == spec.wanted_ranges.end() || found->second.empty()) {
    return nullptr;
  }
  const duckdb::LogicalType type = ToDuckDbType(column.type);
  auto any = duckdb::make_uniq<Conjunction>(ExpressionType::CONJUNCTION_OR);
  for (const auto& [least, greatest] : found->second) {
    auto both = duckdb::make_uniq<Conjunction>(ExpressionType::CONJUNCTION_AND);
    for (const auto& [text, comparison] :
         {std::pair(least, ExpressionType::COMPARE_GREATERTHANOREQUALTO),
          {greatest, ExpressionType::COMPARE_LESSTHANOREQUALTO}}) {
      const auto value = Value(text).DefaultTryCastAs(type);
      if (!value) {
        return nullptr;
      }
      both->GetChildrenMutable().push_back(
          std::move(ExpressionFilter::CreateComparisonFilter(comparison, *value)->expr));
    }
    any->GetChildrenMutable().push_back(std::move(both));
  }
  return duckdb::make_uniq<ExpressionFilter>(
      duckdb::CreateOptionalFilterExpression(std::move(any), type));
}

lake::ReadSet MakeRangeTest(duckdb::ClientContext& context, const ScanSpec& spec) {
  duckdb::vector<duckdb::ColumnIndex> column_ids;
  duckdb::TableFilterSet filters;
  for (size_t i = 0; i < spec.schema.size(); ++i) {
    column_ids.emplace_back(i);
    if (auto filter = MakeRangeFilter(spec, spec.schema[i])) {
      filters.PushFilter(duckdb::ProjectionIndex(i), std::move(filter));
    }
  }
  return MakeFileFilter(context, spec, column_ids, filters);
}

}  // namespace silt::engine
