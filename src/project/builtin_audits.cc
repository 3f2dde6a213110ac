#include "project/builtin_audits.h"

#include "base/strings.h"
#include "engine/sql/quote.h"

namespace silt::project {
namespace {

// The arguments of one call. It notes which were asked for, so that others can be refused.
class AuditArguments {
 public:
  explicit AuditArguments(const Clause& call) : call_(call) {}

  std::string Get(const std::string& name) { return "(" + Require(name).value() + ")"; }
  std::string Get(const std::string& name, const std::string& fallback) {
    known_.push_back(name);
    const Option* option = call_.Find(name);
    return option == nullptr ? fallback : option->value();
  }
  std::vector<std::string> List(const std::string& name) {
    std::vector<std::string> items = Require(name).Expressions();
    if (items.empty()) {
      call_.place().Fail(fmt::format("{} is empty", name));
    }
    return items;
  }
  // `pattern` for each item of a list, joined by an operator.
  std::string Each(const std::string& name, const std::string& pattern, std::string_view joint) {
    std::vector<std::string> tests = List(name);
    for (std::string& test : tests) {
      test = "(" + ReplaceAll(pattern, "\1", "(" + test + ")") + ")";
    }
    return Join(tests, joint);
  }
  std::string Column() { return Get("column"); }
  // The rows that the audit looks at, to follow FROM.
  std::string Rows() {
    const std::string condition = Get("condition", "");
    return condition.empty() ? "@this_model"
                             : fmt::format("(FROM @this_model WHERE {})", condition);
  }
  std::string OutOfRange(const std::string& value) {
    return fmt::format("if({3}, {0} < {1} OR {0} > {2}, {0} <= {1} OR {0} >= {2})", value,
                       "(" + Get("min_v", "NULL") + ")", "(" + Get("max_v", "NULL") + ")",
                       Get("inclusive", "true"));
  }
  void RefuseOthers() const { call_.Allow(known_); }

 private:
  const Option& Require(const std::string& name) {
    known_.push_back(name);
    const Option* option = call_.Find(name);
    if (option == nullptr) {
      call_.place().Fail(fmt::format("the audit {0} needs the argument {1}, as in {0}({1} := ...)",
                                     Lower(call_.name()), name));
    }
    return *option;
  }

  const Clause& call_;
  std::vector<std::string> known_ = {"blocking"};
};

using A = AuditArguments;
using AuditMaker = std::string (*)(A&);

std::string Mismatch(A& a, const char* pattern) {
  return fmt::format("NOT regexp_matches({}::VARCHAR, {})", a.Column(), engine::QuoteText(pattern));
}

// Each gives a condition that a wrong row meets.
const std::map<std::string, AuditMaker>& RowAudits() {
  static const std::map<std::string, AuditMaker> kAudits = {
      {"not_null", [](A& a) { return a.Each("columns", "\1 IS NULL", " OR "); }},
      {"forall", [](A& a) { return a.Each("criteria", "NOT \1", " OR "); }},
      {"accepted_values",
       [](A& a) { return a.Column() + " NOT IN (" + Join(a.List("is_in"), ", ") + ")"; }},
      {"not_accepted_values",
       [](A& a) { return a.Column() + " IN (" + Join(a.List("is_in"), ", ") + ")"; }},
      {"accepted_range", [](A& a) { return a.OutOfRange(a.Column()); }},
      {"not_empty_string", [](A& a) { return a.Column() + " = ''"; }},
      {"string_length_equal", [](A& a) { return "length" + a.Column() + " <> " + a.Get("v"); }},
      {"string_length_between", [](A& a) { return a.OutOfRange("length" + a.Column()); }},
      {"valid_uuid",
       [](A& a) {
         return Mismatch(
             a, R"((?i)^[\da-f]{8}-[\da-f]{4}-[1-8][\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$)");
       }},
      {"valid_email",
       [](A& a) { return Mismatch(a, R"(^[\w.+-]+@[[:alnum:]-]+\.[[:alnum:].-]+$)"); }},
      {"valid_url", [](A& a) { return Mismatch(a, R"(^(ftp|http|https)://[^\s/$.?#]\S+$)"); }},
      {"valid_http_method",
       [](A& a) {
         return Mismatch(a, "^(CONNECT|DELETE|GET|HEAD|OPTIONS|PATCH|POST|PUT|TRACE)$");
       }},
      {"match_regex_pattern_list",
       [](A& a) {
         return a.Each("patterns", "NOT regexp_matches(" + a.Column() + ", \1)", " AND ");
       }},
      {"not_match_regex_pattern_list",
       [](A& a) { return a.Each("patterns", "regexp_matches(" + a.Column() + ", \1)", " OR "); }},
      {"match_like_pattern_list",
       [](A& a) { return a.Each("patterns", a.Column() + " NOT LIKE \1", " AND "); }},
      {"not_match_like_pattern_list",
       [](A& a) { return a.Each("patterns", a.Column() + " LIKE \1", " OR "); }},
  };
  return kAudits;
}

// One row with a measure of all the rows, if that meets the condition.
std::string Measured(A& a, const std::string& measure, const std::string& condition) {
  return fmt::format("FROM (SELECT {} AS found FROM {}) WHERE {}", measure, a.Rows(), condition);
}

std::string ExclusiveRanges(A& a) {
  std::string partition = a.Get("partition_clause", "");
  if (partition.starts_with('\'')) {
    partition = engine::Tokenize(partition)[0].Value();
  }
  return fmt::format(
      "FROM (SELECT {0} AS low, {1} AS high, lead({0}) OVER ({2} ORDER BY {0}, {1}) AS next_low "
      "FROM {3}) WHERE (low <= high) IS NOT TRUE OR high > next_low",
      a.Get("lower_bound_column"), a.Get("upper_bound_column"), partition, a.Rows());
}

std::string Divergence(A& a) {
  const auto shares = [&](const std::string& column) {
    return fmt::format(
        "(SELECT {} AS value, count(*) / sum(count(*)) OVER () AS share FROM {} GROUP BY 1)",
        column, a.Rows());
  };
  return fmt::format(
      "SELECT sum(p.share * ln(p.share / q.share)) AS divergence FROM {} p JOIN {} q USING (value) "
      "HAVING divergence > {}",
      shares(a.Get(a.Get("source_column", "").empty() ? "column" : "source_column")),
      shares(a.Get("target_column")), a.Get("threshold"));
}

// The statistic is the sum of observed squared over expected, less the number of rows.
std::string ChiSquare(A& a) {
  return fmt::format(
      "SELECT sum(n * n * total / (n_a * n_b)) - sum(n) AS chi_square FROM (SELECT count(*) AS n, "
      "sum(count(*)) OVER (PARTITION BY {0}) AS n_a, sum(count(*)) OVER (PARTITION BY {1}) AS n_b, "
      "sum(count(*)) OVER () AS total FROM {2} WHERE {0} IS NOT NULL AND {1} IS NOT NULL "
      "GROUP BY {0}, {1}) HAVING (chi_square > {3}) <> ({4})",
      a.Get("column_a"), a.Get("column_b"), a.Rows(), a.Get("critical_value"),
      a.Get("dependent", "true"));
}

// Each gives a query.
const std::map<std::string, AuditMaker>& TableAudits() {
  static const std::map<std::string, AuditMaker> kAudits = {
      {"number_of_rows",
       [](A& a) { return Measured(a, "count(*)", "found <= " + a.Get("threshold")); }},
      {"at_least_one",
       [](A& a) {
         return Measured(a, "if(count(*) > 0, count" + a.Column() + ", NULL)", "found = 0");
       }},
      {"not_constant",
       [](A& a) { return Measured(a, "count(DISTINCT " + a.Column() + ")", "found <= 1"); }},
      {"not_null_proportion",
       [](A& a) {
         return Measured(a, "count" + a.Column() + " / nullif(count(*), 0)",
                         "found <= " + a.Get("threshold"));
       }},
      {"mean_in_range",
       [](A& a) { return Measured(a, "avg" + a.Column(), a.OutOfRange("found")); }},
      {"stddev_in_range",
       [](A& a) { return Measured(a, "stddev" + a.Column(), a.OutOfRange("found")); }},
      {"z_score",
       [](A& a) {
         return fmt::format(
             "SELECT {0}, ({0} - avg{0} OVER ()) / nullif(stddev{0} OVER (), 0) AS __z FROM {1} "
             "QUALIFY abs(__z) > {2}",
             a.Column(), a.Rows(), a.Get("threshold"));
       }},
      {"sequential_values",
       [](A& a) {
         return fmt::format(
             "FROM (SELECT {0} AS value, lag{0} OVER (ORDER BY {0}) AS previous FROM {1}) "
             "WHERE value <> previous + ({2})",
             a.Column(), a.Rows(), a.Get("interval", "1"));
       }},
      {"mutually_exclusive_ranges", ExclusiveRanges},
      {"kl_divergence", Divergence},
      {"chi_square", ChiSquare},
  };
  return kAudits;
}

Audit UniqueAudit(Audit audit, const std::vector<std::string>& columns, const std::string& rows) {
  audit.query = RepeatedValues(Join(columns, ", "), rows);
  for (const std::string& column : columns) {
    const std::vector<engine::Token> tokens = engine::Tokenize(column);
    if (tokens.size() == 2 && tokens[0].IsName()) {
      audit.group_columns.push_back(tokens[0].Value());
    }
  }
  return audit;
}

}  // namespace

std::string RepeatedValues(const std::string& columns, const std::string& rows) {
  return fmt::format("SELECT {0}, count(*) AS copies FROM {1} GROUP BY {0} HAVING count(*) > 1",
                     columns, rows);
}

std::vector<std::string> BuiltInAuditNames() {
  std::vector<std::string> names = {"unique_values", "unique_combination_of_columns"};
  std::ranges::copy(std::views::keys(RowAudits()), std::back_inserter(names));
  std::ranges::copy(std::views::keys(TableAudits()), std::back_inserter(names));
  return names;
}

std::vector<Audit> BuiltInAudits(const Clause& call) {
  constexpr std::string_view kTwinEnding = "_non_blocking";
  std::string name = Lower(call.name());
  Audit audit{name, call.place(), call.Flag("blocking", !name.ends_with(kTwinEnding))};
  name.resize(name.size() - (name.ends_with(kTwinEnding) ? kTwinEnding.size() : 0));
  AuditArguments arguments(call);
  std::vector<Audit> audits;
  if (name == "unique_values") {
    for (const std::string& column : arguments.List("columns")) {
      audits.push_back(UniqueAudit(audit, {column}, arguments.Rows()));
    }
  } else if (name == "unique_combination_of_columns") {
    audits.push_back(UniqueAudit(audit, arguments.List("columns"), arguments.Rows()));
  } else if (RowAudits().contains(name)) {
    audit.query =
        fmt::format("FROM {} WHERE {}", arguments.Rows(), RowAudits().at(name)(arguments));
    audit.is_by_row = true;
    audits.push_back(audit);
  } else if (TableAudits().contains(name)) {
    audit.query = TableAudits().at(name)(arguments);
    audits.push_back(audit);
  }
  if (!audits.empty()) {
    arguments.RefuseOthers();
  }
  return audits;
}

}  // namespace silt::project
