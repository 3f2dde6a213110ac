#include "project/header.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/definitions.h"
#include "engine/sql/quote.h"
#include "lake/properties.h"

namespace silt::project {
namespace {

Clause ForOneTable(const Clause& source, const Instance& instance) {
  std::map<std::string, std::string> replaced = instance.options;
  replaced.insert(
      {{"tables", ""}, {"exclude_tables", ""}, {"table", engine::QuoteTable(instance.table)}});
  Clause clause(source.name(), source.place());
  for (const Option& option : source.options()) {
    if (!replaced.contains(option.name())) {
      clause.Add(option);
    }
  }
  for (const auto& [name, value] : replaced) {
    const Option* own = source.Find(name == "table" ? "tables" : name);
    if (!value.empty()) {
      clause.Add({name, value, own != nullptr ? own->place() : source.place()});
    }
  }
  return clause;
}

schema::Schema ReadColumns(const Option& option) {
  schema::Schema columns;
  option.Read([&](engine::TokenReader& reader) {
    reader.Expect("(");
    do {
      std::string name = reader.Name();
      if (schema::FindField(columns, name) != nullptr) {
        reader.Fail(fmt::format("{} is given twice", name));
      }
      columns.push_back({std::move(name), engine::ReadType(reader)});
      columns.back().nullable = !reader.Accept("NOT NULL");
    } while (reader.Accept(",") && !reader.Sees(")"));
    reader.Expect(")");
  });
  return columns;
}

void ReadLayout(const Clause& header, Model& model) {
  if (const Option* columns = header.Find("columns")) {
    model.columns = ReadColumns(*columns);
  }
  if (const Option* properties = header.Find("physical_properties")) {
    properties->Read(
        [&](engine::TokenReader& reader) { model.properties = engine::ReadProperties(reader); });
  }
  if (header.Find("iceberg") != nullptr) {
    model.properties[lake::property::kIceberg] =
        header.Choice("iceberg", {"true", "false", "v2", "v3"});
  }
  if (const Option* columns = header.Find("partitioned_by")) {
    model.partitioned_by = columns->Names();
  }
  if (const Option* columns = header.Find("clustered_by")) {
    model.clustered_by = columns->Names();
  }
  const std::vector<std::string> modes = {"add_new_columns", "fail", "ignore", "sync"};
  model.on_schema_change = static_cast<SchemaChange>(
      std::ranges::find(modes, header.Choice("on_schema_change", modes)) - modes.begin());
}

}  // namespace

HeaderText HeaderText::Read(const std::string& file, std::string_view text,
                            const Library& library) {
  return AtPlace({file}, [&] {
    engine::TokenReader reader(text);
    if (!reader.Sees("MODEL (")) {
      reader.FailExpecting("a header such as MODEL (name silver.payments, kind FULL);");
    }
    HeaderText header{Clause::Read(reader, {file}), reader.Previous().end()};
    const std::string expanded =
        ExpandVariables(text.substr(0, header.end), library.scope, header.batch_macros);
    engine::TokenReader expanded_reader(expanded);
    header.clause = Clause::Read(expanded_reader, {file});
    return header;
  });
}

Clause ReadNested(const Option& option) {
  std::optional<Clause> clause;
  option.Read([&](engine::TokenReader& reader) { clause = Clause::Read(reader, option.place()); });
  SILT_CHECK(clause.has_value());
  return *clause;
}

void ReadHeader(const Clause& header, const std::optional<Instance>& instance, Model& model) {
  header.Allow({"name",
                "source",
                "kind",
                "description",
                "owner",
                "tags",
                "columns",
                "depends_on",
                "partitioned_by",
                "clustered_by",
                "physical_properties",
                "iceberg",
                "on_schema_change",
                "start",
                "end",
                "cron",
                "interval_unit",
                "timezone",
                "allow_partials",
                "engine",
                "freshness",
                "max_wait",
                "grain",
                "audits",
                "constraints"});
  model.header = header;
  model.place = header.place();
  model.kind = Clause("VIEW", header.place());
  const Option& name = header.Require("name", "silver.payments");
  model.name = instance ? instance->name : name.DottedName();
  if (const auto fault = engine::NameFault(model.name)) {
    name.place().Fail(fmt::format("{} cannot name a model: {}", model.DisplayName(), *fault));
  }
  if (const Option* source = header.Find("source")) {
    model.source = instance ? ForOneTable(ReadNested(*source), *instance) : ReadNested(*source);
  }
  if (const Option* kind = header.Find("kind")) {
    model.kind = ReadNested(*kind);
  }
  if (const Option* description = header.Find("description")) {
    model.description = description->Text();
  }
  if (const Option* owner = header.Find("owner")) {
    owner->Text();
  }
  if (const Option* tags = header.Find("tags")) {
    tags->Names();
  }
  if (const Option* freshness = header.Find("freshness")) {
    model.freshness_ms = freshness->DurationMillis();
  }
  if (const Option* wait = header.Find("max_wait")) {
    model.lets_rows_wait = !ContainsIgnoreCase({"off", "'off'", "false"}, Trim(wait->value()));
    model.max_wait_ms = model.lets_rows_wait ? wait->DurationMillis() : 0;
  }
  ReadLayout(header, model);
  if (model.kind.name() == "REPLICA" && header.Find("on_schema_change") == nullptr) {
    model.on_schema_change = SchemaChange::kSync;
  }
  model.runs_on_spark = header.Choice("engine", {"native", "spark"}) == "spark";
  model.schedule = Schedule::Read(header);
  if (const Option* grain = header.Find("grain")) {
    model.audits.push_back(GrainAudit(*grain));
  }
  if (const Option* constraints = header.Find("constraints")) {
    model.row_rules = ReadRowRules(*constraints);
  }
}

}  // namespace silt::project
