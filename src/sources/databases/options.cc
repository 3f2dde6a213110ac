#include "sources/databases/options.h"

#include "base/hash.h"
#include "base/strings.h"
#include "engine/sql/definitions.h"
#include "engine/sql/quote.h"
#include "project/variables.h"
#include "table/change.h"

namespace silt::sources::databases {

SourceTable::SourceTable(const project::Clause& clause, const Consumer& consumer)
    : use_(consumer.columns), reads_all_granted_(consumer.takes_whole_rows) {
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
  if (const project::Option* excluded = clause.Find("exclude_columns")) {
    exclusions_ = {excluded->Patterns(), table_};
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

std::shared_ptr<Client> SourceTable::Connect(engine::Session& session, ClientPool* pool) const {
  return databases::Connect(address(), session.warehouse().base_folder(), pool);
}

Origin SourceTable::Describe(Client& client, const project::Bindings& bindings,
                             bool needs_utc) const {
  const std::string query = query_ ? project::ExpandBatchMacros(query_->value(), bindings) : "";
  Origin origin =
      query_ ? client.DescribeQuery(project::Option("query", query, query_->place()).Text(),
                                    needs_utc || query != query_->value())
             : client.DescribeTable(table_);
  for (const schema::Field& wanted : types_) {
    NamedColumns({"types", engine::QuoteName(wanted.name), types_option_->place()}, origin);
  }
  Fit(origin.columns);
  return origin;
}

void SourceTable::Fit(Columns& columns) const {
  for (Column& column : columns) {
    if (const schema::Field* wanted = schema::FindField(types_, column.name)) {
      column.type = wanted->type;
    }
    const auto is_namesake = [&](const Column& other) {
      return EqualsIgnoreCase(other.name, column.name);
    };
    column.is_excluded = exclusions_.Has(column.name);
    column.is_granted = column.is_granted && !column.is_excluded;
    column.is_read = (use_.MayRead(column.name) && !column.is_excluded) ||
                     (reads_all_granted_ && column.is_granted &&
                      std::ranges::count_if(columns, is_namesake) == 1);
  }
}

std::string SourceTable::Digest() const {
  return HashBytes(query_ ? "query" : Lower(table_.back())).Hex();
}

Column Require(const std::string& name, Origin& origin) {
  Column& column = origin.columns[FindColumn(origin.columns, name) - origin.columns.data()];
  if (column.is_excluded) {
    throw Error(
        "the column {} of {} is needed as a key or a cursor. Take it out of exclude_columns.", name,
        origin.name);
  }
  column.is_read = true;
  return column;
}

std::vector<std::vector<std::string>> UsableKeys(const Origin& origin) {
  std::vector<std::vector<std::string>> keys = origin.unique_keys;
  std::erase_if(keys, [&](const auto& key) {
    return std::ranges::any_of(key, [&](const std::string& name) {
      const Column* column = FindColumn(origin.columns, name);
      return column == nullptr || !column->is_granted;
    });
  });
  return keys;
}

Columns NamedColumns(const project::Option& option, Origin& origin) {
  Columns columns;
  for (const std::string& name : option.Names()) {
    if (FindColumn(origin.columns, name) == nullptr) {
      option.place().Fail(fmt::format("{} names {}, which {} does not have. {}", option.name(),
                                      name, origin.name, Suggest(name, NamesOf(origin.columns))));
    }
    columns.push_back(Require(name, origin));
  }
  return columns;
}

std::string AsChanges(const std::string& query, const char* change_type, int64_t sequence) {
  return fmt::format("SELECT *, {} AS {}, {}::BIGINT AS {} FROM ({})",
                     engine::QuoteText(change_type), table::kChangeTypeColumn, sequence,
                     table::kSequenceColumn, query);
}

}  // namespace silt::sources::databases
