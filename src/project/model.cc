#include "project/model.h"

#include <algorithm>

#include "base/hash.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "lake/properties.h"
#include "project/header.h"
#include "project/seed.h"

namespace silt::project {
namespace {

engine::QueryFacts AnalyzeTemplate(const std::string& text, const Place& start,
                                   bool may_be_incremental = true) {
  return AtPlace(start, [&] {
    const std::string first = ExpandBatchMacros(text, {});
    const std::string later = ExpandBatchMacros(text, {.is_incremental = may_be_incremental});
    engine::QueryFacts facts = engine::AnalyzeQuery(later);
    if (first != later) {
      facts.Include(engine::AnalyzeQuery(first), std::nullopt);
    }
    const auto shift = [&](auto& items) {
      for (auto& item : items) {
        item.line += start.line - 1;
      }
    };
    shift(facts.tables);
    shift(facts.comparisons);
    shift(facts.outputs);
    shift(facts.gatherings);
    return facts;
  });
}

// Takes the uses of that name out of `tables`, and gives the line of one.
std::optional<int> TakeUses(std::vector<engine::TableUse>& tables, std::string_view name) {
  std::optional<int> line;
  std::erase_if(tables, [&](const engine::TableUse& use) {
    const bool matches = EqualsIgnoreCase(Join(use.name, "."), name);
    line = matches ? use.line : line;
    return matches;
  });
  return line;
}

void AnalyzeModel(const Library& library, Model& model) {
  const std::string& file = model.place.file;
  const bool keeps_rows =
      !ContainsIgnoreCase({"VIEW", "FULL", "MATERIALIZED_VIEW"}, model.kind.name());
  model.facts = AnalyzeTemplate(model.query, {file, model.query_line}, keeps_rows);
  const size_t own_length = model.facts.normal_form.size();
  library.IncludeMacros(model.facts, model.query_line);
  model.parts["macros"] = HashBytes(model.facts.normal_form.substr(own_length)).Hex();
  model.facts.normal_form.resize(own_length);
  const std::optional<int> source_line = TakeUses(model.facts.tables, kSourcePlaceholder);
  if (source_line && !model.source && !model.function) {
    Place{file, *source_line}.Fail(
        "the query reads @source, but the header names none. Add one, as in source FILES (path "
        "'landing').");
  }
  if (!source_line && model.source) {
    model.source->place().Fail(
        "the query never reads this source. Select FROM @source, or remove the source.");
  }
  model.self_line = TakeUses(model.facts.tables, kThisPlaceholder);
  // For a kind that keeps no rows from run to run, its own name is a cycle.
  if (keeps_rows) {
    for (const engine::TableName& spelling : engine::Spellings(model.name)) {
      const auto by_name = spelling.size() <= model.name.size()
                               ? TakeUses(model.facts.tables, Join(spelling, "."))
                               : std::nullopt;
      model.self_line = by_name ? by_name : model.self_line;
    }
  } else if (model.self_line) {
    Place{file, *model.self_line}.Fail(fmt::format(
        "a model of kind {} keeps no rows from one run to the next, so its query cannot read "
        "@this_model. Choose an incremental kind.",
        model.kind.name()));
  }
  if (const Option* needs = model.header.Find("depends_on")) {
    for (const std::string& table : needs->Expressions()) {
      model.facts.tables.push_back(
          {Option(needs->name(), table, needs->place()).DottedName(), needs->place().line});
    }
  }
  for (const std::string& macro : model.batch_macros) {
    if (macro.starts_with("execution_") && !model.facts.clock &&
        Lower(model.query).find(macro) != std::string::npos) {
      model.facts.clock = "@" + macro;
      model.facts.reads_time_of_day = true;
    }
  }
}

// Only the header tells what a function reads.
void AnalyzeFunction(Model& model) {
  model.facts.normal_form = *model.function;
  const auto has = [&](const char* option) { return model.header.Find(option) != nullptr; };
  const bool has_intervals = model.kind.name() == "INCREMENTAL_BY_TIME_RANGE" ||
                             (!model.source && (has("start") || has("interval_unit")));
  if (has_intervals) {
    model.batch_macros.insert("interval_start");
  }
  model.facts.has_hidden_input = !model.source && !has("depends_on") && !has_intervals;
}

// Gives their normal forms.
std::vector<std::string> AnalyzeQuality(const Library& library, Model& model) {
  std::vector<std::string> forms;
  const auto analyze = [&](const std::string& query, const Place& place,
                           const std::string& manner) {
    engine::QueryFacts facts = AnalyzeTemplate(query, place);
    library.IncludeMacros(facts, place.line);
    TakeUses(facts.tables, kThisPlaceholder);
    for (const engine::TableName& spelling : engine::Spellings(model.name)) {
      TakeUses(facts.tables, Join(spelling, "."));
    }
    for (const engine::TableUse& use : facts.tables) {
      model.audit_inputs.push_back({use.name, place.line});
    }
    forms.push_back(manner + " " + facts.normal_form);
  };
  for (const Audit& audit : model.audits) {
    analyze(audit.query, audit.place, audit.is_blocking ? "blocks" : "warns");
  }
  for (const RowRule& rule : model.row_rules) {
    analyze("SELECT " + rule.condition, rule.place,
            fmt::format("{} {}", rule.name, static_cast<int>(rule.action)));
  }
  return forms;
}

void TakeDigests(const std::vector<std::string>& quality, Model& model) {
  const auto digest = [](const Json& value) { return HashBytes(ToText(value)).Hex(); };
  // How a view is refreshed has no bearing on its rows.
  const bool is_mirror = model.kind.name() == "MATERIALIZED_VIEW";
  // Nor has publishing it as Iceberg, which is settled after each turn.
  lake::Properties properties = model.properties;
  properties.erase(lake::property::kIceberg);
  model.parts.insert({{"source", digest(model.source ? model.source->NormalForm() : "")},
                      {"kind", digest(is_mirror ? model.kind.name() : model.kind.NormalForm())},
                      {"query", digest(model.facts.normal_form)},
                      {"columns", digest(schema::SchemaToJson(model.columns))},
                      {"description", digest(model.description.value_or(""))},
                      {"layout", digest({model.partitioned_by, model.clustered_by, properties})},
                      {"quality rules", digest(quality)}});
  model.digest = digest(model.parts);
}

}  // namespace

bool Model::uses_interval_macros() const {
  return std::ranges::any_of(batch_macros, IsIntervalMacro);
}

Bindings Model::Bind(int64_t now_micros) const {
  return {.this_model = engine::QuoteTable(name), .now_micros = now_micros, .zone = schedule.zone};
}

Model Model::Parse(const std::string& file, std::string_view text, const Library& library,
                   const std::function<bool(const std::string&)>& exists,
                   std::optional<std::string> function, const std::optional<Instance>& instance) {
  Model model{.function = std::move(function)};
  HeaderText header = HeaderText::Read(file, text, library);
  const size_t header_end = header.end;
  model.batch_macros = std::move(header.batch_macros);
  AtPlace({file}, [&] { ReadHeader(header.clause, instance, model); });
  if (model.name.size() == 3 && ContainsIgnoreCase(library.catalogs, model.name[0])) {
    model.place.Fail(fmt::format(
        "{} is a catalog, and a model's table lies in the warehouse. Name the model {}.{}.",
        model.name[0], model.name[1], model.name[2]));
  }
  if (!library.iceberg.empty() && model.kind.name() != "VIEW") {
    model.properties.try_emplace(lake::property::kIceberg, library.iceberg);
  }
  std::vector<Piece> pieces =
      SplitPieces(text.substr(header_end), {file, engine::LineAt(text, header_end)});
  AuditDefinitions own_audits;
  TakeAudits(pieces, own_audits);
  if (model.kind.name() == "REPLICA") {
    model.header.Require("source", "CDC (connection shop, table public.orders)");
    if (pieces.empty()) {
      pieces.push_back({"SELECT * FROM @source", model.kind.place()});
    }
  }
  for (Piece& piece : pieces) {
    piece.text = AtPlace(piece.place, [&] {
      return ExpandVariables(piece.text, library.scope, model.batch_macros);
    });
  }
  if (model.kind.name() == "SEED") {
    if (!exists) {
      model.kind.place().Fail(
          "a SEED reads a file, and runs no function. Use kind FULL, or write the model in SQL.");
    }
    ExpandSeed(model, model.header.Find("columns"), exists);
  } else if (pieces.empty()) {
    Place{file, engine::LineAt(text, header_end)}.Fail("expected a query after the MODEL header");
  } else {
    model.query = pieces[0].text;
    model.query_line = pieces[0].place.line;
    pieces.erase(pieces.begin());
  }
  for (const Piece& piece : pieces) {
    if (engine::Tokenize(piece.text)[0].IsAny({"SELECT", "FROM", "VALUES", "MODEL"})) {
      piece.place.Fail(
          "a model holds one query, and here a second one begins. Only statements such as COPY "
          "can follow the query.");
    }
  }
  model.statements = std::move(pieces);
  if (const Option* audits = model.header.Find("audits")) {
    std::ranges::move(ReadAudits(*audits, library, own_audits, model.batch_macros),
                      std::back_inserter(model.audits));
  }
  AnalyzeModel(library, model);
  if (model.function) {
    AnalyzeFunction(model);
  }
  TakeDigests(AnalyzeQuality(library, model), model);
  return model;
}

}  // namespace silt::project
