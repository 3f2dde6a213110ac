#include "sources/databases/options.h"

#include "base/hash.h"
#include "base/strings.h"
#include "engine/definitions.h"
#include "engine/quote.h"
#include "project/variables.h"
#include "table/change.h"

namespace silt::sources::databases {

Whereabouts::Whereabouts(const project::Clause& clause, const Consumer& consumer) {
  connection_ = FindConnection(clause.Require("connection", "shop"), consumer);
  if (const project::Option* query = clause.Find("query")) {
    query->Text();
    query_ = *query;
    if (clause.Find("table") != nullptr) {
      query->place().Fail("give either table or query, and not both");
    }
  } else {
    table_ = clause.Require("table", "public.orders").DottedName();
  }
  if (const project::Option* types = clause.Find("types")) {
    types_option_ = *types;
    types->Read([&](engine::TokenReader& reader) {
      reader.Expect("(");
      do {
        std::string name = reader.Name();
        types_.push_back({std::move(name), engine::ReadType(reader)});
      } while (reader.Accept(",") && !reader.Sees(")"));
      reader.Expect(")");
    });
  }
}

std::shared_ptr<Client> Whereabouts::Connect(engine::Engine& engine, Warm* warm) const {
  return databases::Connect(address(), engine.warehouse().base_folder(), warm);
}

Origin Whereabouts::Describe(Client& client, const project::Bindings& bindings) const {
  Origin origin =
      query_ ? client.DescribeQuery(
                   project::Option("query", project::ExpandBatchMacros(query_->value(), bindings),
                                   query_->place())
                       .Text())
             : client.DescribeTable(table_);
  for (const delta::Field& wanted : types_) {
    NamedColumns({"types", engine::QuoteName(wanted.name), types_option_->place()}, origin);
  }
  Retype(origin.columns);
  return origin;
}

void Whereabouts::Retype(Columns& columns) const {
  for (Column& column : columns) {
    if (const delta::Field* wanted = delta::FindField(types_, column.name)) {
      column.type = wanted->type;
    }
  }
}

std::string Whereabouts::Digest() const {
  return HashBytes(query_ ? "query" : Lower(table_.back())).Hex();
}

Columns NamedColumns(const project::Option& option, const Origin& origin) {
  Columns columns;
  for (const std::string& name : option.Names()) {
    const Column* column = FindColumn(origin.columns, name);
    if (column == nullptr) {
      std::vector<std::string> names;
      std::ranges::transform(origin.columns, std::back_inserter(names), &Column::name);
      option.place().Fail(fmt::format("{} names {}, which {} does not have. {}", option.name(),
                                      name, origin.name, Suggest(name, names)));
    }
    columns.push_back(*column);
  }
  return columns;
}

std::string AsChanges(const std::string& query, const char* change_type, int64_t sequence) {
  return fmt::format("SELECT *, {} AS {}, {}::BIGINT AS {} FROM ({})",
                     engine::QuoteText(change_type), table::kChangeTypeColumn, sequence,
                     table::kSequenceColumn, query);
}

}  // namespace silt::sources::databases
