// One SELECT, from its WHERE to its QUALIFY.

#include "base/strings.h"
#include "views/translator.h"

namespace silt::views {
namespace {

using duckdb::ExpressionType;
using duckdb::WindowBoundary;
using duckdb::WindowExpression;

bool IsWindowCall(Syntax& syntax) {
  return syntax.GetExpressionClass() == ExpressionClass::WINDOW;
}

bool CountsRows(WindowBoundary boundary) {
  return boundary == WindowBoundary::CURRENT_ROW_ROWS ||
         boundary == WindowBoundary::EXPR_PRECEDING_ROWS ||
         boundary == WindowBoundary::EXPR_FOLLOWING_ROWS;
}

// Where the order among ties would show, it is fixed by all columns, so that the rows from which
// the view was built can be worked out again. Returns whether that is enough.
bool MakeRepeatable(WindowExpression& window, const ColumnType& type) {
  const ExpressionType function = window.GetExpressionType();
  const bool is_by_position =
      function == ExpressionType::WINDOW_ROW_NUMBER || function == ExpressionType::WINDOW_NTILE ||
      function == ExpressionType::WINDOW_LAG || function == ExpressionType::WINDOW_LEAD;
  const bool is_by_rank = function == ExpressionType::WINDOW_RANK ||
                          function == ExpressionType::WINDOW_RANK_DENSE ||
                          function == ExpressionType::WINDOW_PERCENT_RANK ||
                          function == ExpressionType::WINDOW_CUME_DIST;
  const bool is_whole = window.WindowStart() == WindowBoundary::UNBOUNDED_PRECEDING &&
                        window.WindowEnd() == WindowBoundary::UNBOUNDED_FOLLOWING;
  const bool breaks_ties = !is_by_rank &&
                           window.WindowExclude() == duckdb::WindowExcludeMode::NO_OTHER &&
                           (is_by_position || is_whole || CountsRows(window.WindowStart()) ||
                            CountsRows(window.WindowEnd()));
  const bool ignores_order =
      ContainsIgnoreCase({"count", "count_star", "min", "max", "bool_and", "bool_or"},
                         Spelled(window.FunctionName())) ||
      (EqualsIgnoreCase(Spelled(window.FunctionName()), "sum") && !type.stored.IsFloating());
  if (breaks_ties && !(is_whole && ignores_order)) {
    window.OrderByMutable().emplace_back(duckdb::OrderType::ORDER_DEFAULT,
                                         duckdb::OrderByNullType::ORDER_DEFAULT,
                                         ParseSyntax(std::string(kTieMarker)));
  }
  if (!window.ArgOrders().empty()) {
    return false;
  }
  if (function != ExpressionType::WINDOW_AGGREGATE) {
    return is_by_rank || breaks_ties;
  }
  return ignores_order &&
         (breaks_ties || !(CountsRows(window.WindowStart()) || CountsRows(window.WindowEnd())));
}

}  // namespace

void Translator::ReadOutputs(duckdb::SelectNode& query, Select& select) {
  for (SyntaxPtr& item : query.select_list) {
    const auto* star = As<duckdb::StarExpression>(item);
    std::vector<SyntaxPtr> items =
        star != nullptr ? select.names.Expand(*star) : std::vector<SyntaxPtr>();
    if (star == nullptr) {
      items.push_back(std::move(item));
    }
    for (SyntaxPtr& output : items) {
      const auto* column = As<duckdb::ColumnRefExpression>(output);
      const std::string alias = Spelled(output->GetAlias());
      const bool is_named_by_column = alias.empty() && column != nullptr && star == nullptr;
      select.output_names.push_back(is_named_by_column ? ColumnName(*column) : alias);
      output->ClearAlias();
      Resolve(session_, select.names, output);
      if (!alias.empty() && star == nullptr) {
        select.names.aliases.push_back({alias, output->Copy()});
      }
      select.outputs.push_back(std::move(output));
    }
  }
}

void Translator::ReadGroups(duckdb::SelectNode& query, Select& select) {
  bool names_output = false;
  std::set<std::string> distinct;
  for (SyntaxPtr& group : query.groups.group_expressions) {
    names_output = names_output || IntegerIn(group) || select.names.FindAlias(group) != nullptr;
    if (const auto position = IntegerIn(group)) {
      group = select.outputs.at(*position - 1)->Copy();
    } else {
      Resolve(session_, select.names, group);
    }
    distinct.insert(group->ToString());
    select.groups.push_back(std::move(group));
  }
  if (names_output && distinct.size() < select.groups.size() &&
      query.groups.grouping_sets.size() > 1) {
    throw Underivable("grouping sets that have one value under two positions or aliases");
  }
  for (const duckdb::GroupingSet& set : query.groups.grouping_sets) {
    std::set<size_t>& positions = select.grouping_sets.emplace_back();
    for (const auto& position : set) {
      positions.insert(position.GetIndex());
    }
  }
  if (query.aggregate_handling != duckdb::AggregateHandling::FORCE_AGGREGATES) {
    return;
  }
  select.grouping_sets.resize(1);
  for (const SyntaxPtr& output : select.outputs) {
    const auto is_late = [&](Syntax& part) {
      return IsAggregateCall(session_, part) || IsWindowCall(part);
    };
    if (!AnyPart(*output, is_late) &&
        (HasSubquery(*output) || !ToExpression(*output).columns.empty())) {
      select.grouping_sets[0].insert(select.groups.size());
      select.groups.push_back(output->Copy());
    }
  }
}

bool Translator::Aggregates(Select& select) {
  bool aggregates = !select.grouping_sets.empty() || select.having;
  select.ForEachLate([&](SyntaxPtr& syntax) {
    aggregates |= AnyPart(*syntax, [&](Syntax& part) { return IsAggregateCall(session_, part); });
  });
  return aggregates;
}

Call Translator::ToCall(duckdb::FunctionExpression& function) {
  std::string name = CalledName(function);
  std::string argument;
  if (!function.Distinct() && !function.ExportState() && function.GetArguments().size() <= 1) {
    argument = function.GetArguments().empty() ? "1" : ArgumentOf(function, 0)->ToString();
    if (function.Filter()) {
      argument = fmt::format("CASE WHEN {} THEN {} END", function.Filter()->ToString(), argument);
    }
  }
  name = name == "count_star" ? "count" : name;
  return build_.MakeCall(name == "mean" ? "avg" : name, ToExpression(function), argument);
}

// Columns with equal values may be one column of the plan, but a grouping set can hold just one.
void Translator::SeparateTwins(Rel& rel) {
  ColumnSet seen;
  for (NamedColumn& column : rel.columns) {
    if (!column.is_merged && !seen.insert(column.id).second) {
      Columns copy;
      rel.node = build_.Compute(rel.node, {{NameOf(column.id), {column.id}}}, copy);
      column.id = copy[0];
    }
  }
}

// A union with an aggregate for each set. `keys` and `calls` get its columns, and the keys gain one
// that says which of them each row is not grouped by.
Node* Translator::GroupBySets(Select& select, Columns& keys, std::vector<Call>& calls) {
  std::vector<Node*> inputs;
  std::vector<std::vector<Expression>> branches;
  for (const std::set<size_t>& set : select.grouping_sets) {
    Columns own_keys;
    for (const size_t index : set) {
      own_keys.push_back(keys[index]);
    }
    std::vector<Expression>& values = branches.emplace_back();
    uint64_t absent = 0;
    for (size_t i = 0; i < keys.size(); ++i) {
      const bool is_grouped = set.contains(i);
      absent |= is_grouped ? 0 : uint64_t{1} << (i % 63);
      values.push_back(is_grouped ? Expression::Of(keys[i])
                                  : Expression{"CAST(NULL AS " + build_.TypeOf(keys[i]).sql + ")"});
    }
    values.push_back({fmt::format("CAST({} AS BIGINT)", absent)});
    for (const Call& call : calls) {
      values.push_back(Expression::Of(call.id));
    }
    inputs.push_back(build_.Aggregate(select.node, own_keys, calls));
  }
  Node* node = build_.Union(inputs, branches);
  keys.assign(node->own.begin(), node->own.end() - std::ssize(calls));
  for (size_t i = 0; i < calls.size(); ++i) {
    calls[i].id = node->own[keys.size() + i];
  }
  return node;
}

void Translator::Group(Select& select) {
  std::vector<std::string> group_texts;
  std::vector<Expression> values;
  for (SyntaxPtr& group : select.groups) {
    group_texts.push_back(group->ToString());
    JoinSubqueries(select.node, select.names, group);
    values.push_back(ToExpression(*group));
  }
  Columns keys;
  select.node = build_.Compute(select.node, values, keys);

  std::vector<Call> calls;
  std::vector<std::string> call_texts;
  // Of two groups that are one value, DuckDB means the last.
  const auto index_in = [](const std::vector<std::string>& texts, const Syntax& syntax) {
    const auto found = std::find(texts.rbegin(), texts.rend(), syntax.ToString());
    return found == texts.rend() ? texts.size() : static_cast<size_t>(texts.rend() - found - 1);
  };
  select.ForEachLate([&](SyntaxPtr& syntax) {
    AnyPart(*syntax, [&](Syntax& part) {
      if (IsAggregateCall(session_, part) && index_in(call_texts, part) == calls.size()) {
        call_texts.push_back(part.ToString());
        SyntaxPtr copy = part.Copy();
        JoinSubqueries(select.node, select.names, copy);
        calls.push_back(ToCall(copy->Cast<duckdb::FunctionExpression>()));
      }
      return false;
    });
  });
  const bool has_sets = select.grouping_sets.size() > 1;
  select.node =
      has_sets ? GroupBySets(select, keys, calls) : build_.Aggregate(select.node, keys, calls);

  const std::function<void(SyntaxPtr&)> substitute = [&](SyntaxPtr& syntax) {
    const bool is_constant = syntax->GetExpressionClass() == ExpressionClass::CONSTANT;
    if (const size_t group = index_in(group_texts, *syntax);
        group < group_texts.size() && !is_constant) {
      Replace(syntax, Reference(keys[group]));
    } else if (const size_t call = index_in(call_texts, *syntax); call < calls.size()) {
      Replace(syntax, Reference(calls[call].id));
    } else if (syntax->GetExpressionType() == ExpressionType::GROUPING_FUNCTION) {
      std::string bits = "CAST(0 AS BIGINT)";
      ForEachChild(*syntax, [&](SyntaxPtr& argument) {
        bits = has_sets ? fmt::format("({} * 2 + (({} >> {}) & 1))", bits, NameOf(keys.back()),
                                      index_in(group_texts, *argument))
                        : bits;
      });
      Replace(syntax, ParseSyntax(bits));
    } else {
      ForEachChild(*syntax, substitute);
    }
  };
  select.ForEachLate(substitute);
  Where(select.node, select.names, std::move(select.having));
}

// A node for each way of partitioning, one on top of the other.
void Translator::AddWindows(Select& select) {
  struct Layer {
    std::vector<Computed> values;
    bool is_repeatable = true;
  };
  std::map<ColumnSet, Layer> layers;
  std::map<std::string, ColumnId> known;
  std::map<std::string, ColumnId> key_ids;
  const std::function<void(SyntaxPtr&)> extract = [&](SyntaxPtr& syntax) {
    auto* window = As<WindowExpression>(syntax);
    if (window == nullptr) {
      return ForEachChild(*syntax, extract);
    }
    const std::string text = window->ToString();
    if (!known.contains(text)) {
      JoinSubqueries(select.node, select.names, syntax);
      ColumnSet keys;
      for (SyntaxPtr& key : window->PartitionsMutable()) {
        const std::string key_text = key->ToString();
        if (!key_ids.contains(key_text)) {
          Columns ids;
          select.node = build_.Compute(select.node, {ToExpression(*key)}, ids);
          key_ids[key_text] = ids[0];
        }
        keys.insert(key_ids[key_text]);
        key = Reference(key_ids[key_text]);
      }
      const ColumnId id = known[text] = build_.Declare(ToExpression(*window));
      layers[keys].is_repeatable &= MakeRepeatable(*window, build_.TypeOf(id));
      layers[keys].values.push_back({id, ToExpression(*window)});
    }
    Replace(syntax, Reference(known[text]));
  };
  select.ForEachLate(extract);
  for (auto& [keys, layer] : layers) {
    select.node = build_.Window(select.node, {keys.begin(), keys.end()}, std::move(layer.values),
                                layer.is_repeatable);
  }
  Where(select.node, select.names, std::move(select.qualify));
}

Rel Translator::SelectOf(duckdb::SelectNode& query, const Names* outer, Correlation* correlation) {
  if (query.sample) {
    throw Underivable("a sample");
  }
  Rel from = From(*query.from_table, outer);
  if (query.groups.grouping_sets.size() > 1) {
    SeparateTwins(from);
  }
  Select select{.node = from.node, .names = {.columns = from.columns, .outer = outer}};
  ReadOutputs(query, select);
  Resolve(session_, select.names, query.where_clause);
  std::vector<Predicate> correlated;
  Where(select.node, select.names, std::move(query.where_clause),
        correlation != nullptr ? &correlated : nullptr);
  ReadGroups(query, select);
  ResolveHaving(select, std::move(query.having));
  select.qualify = std::move(query.qualify);
  Resolve(session_, select.names, select.qualify);
  ReadModifiers(query, select);

  if (!correlated.empty()) {
    correlation->predicates = std::move(correlated);
    return Correlated(select, *correlation);
  }
  if (Aggregates(select)) {
    Group(select);
  }
  AddWindows(select);
  return Arrange(select);
}

// Outside aggregates, a name that is not grouped by means an alias before it means a column.
void Translator::ResolveHaving(Select& select, SyntaxPtr having) {
  const std::function<void(SyntaxPtr&)> prefer_aliases = [&](SyntaxPtr& syntax) {
    if (const Alias* alias = select.names.FindAlias(syntax)) {
      const NamedColumn* column = select.names.Find({}, alias->name);
      const auto is_it = [&](const SyntaxPtr& group) {
        return group->ToString() == NameOf(column->id);
      };
      if (column != nullptr && std::ranges::none_of(select.groups, is_it)) {
        Replace(syntax, alias->value->Copy());
      }
    } else if (!IsAggregateCall(session_, *syntax)) {
      ForEachChild(*syntax, prefer_aliases);
    }
  };
  if (having) {
    prefer_aliases(having);
  }
  Resolve(session_, select.names, having);
  select.having = std::move(having);
}

}  // namespace silt::views
