#include "table/constraints.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "lake/properties.h"
#include "schema/types.h"
#include "table/evolution.h"
#include "table/exact_cast.h"
#include "table/place.h"
#include "table/spark_sql.h"

namespace silt::table {
namespace {

std::string GenerationSql(engine::Session& session, const schema::Schema& schema,
                          const schema::Field& column) {
  const std::string expression = column.metadata[schema::kGenerationKey];
  return engine::Cast(
      FromSparkSql(session, schema, expression, "the generated column " + column.name),
      column.type);
}

std::string WithStoredPartitions(const lake::Metadata& metadata, const schema::Schema& columns,
                                 const std::string& rows) {
  std::vector<std::string> replaced;
  for (const schema::Field& column : columns) {
    const std::string name = engine::QuoteName(column.name);
    if (const std::string stored = AsStored(metadata, column, name); stored != name) {
      replaced.push_back(fmt::format("{} AS {}", stored, name));
    }
  }
  return replaced.empty() ? rows
                          : fmt::format("SELECT * REPLACE ({}) FROM {}", Join(replaced, ", "),
                                        engine::Enclose(rows));
}

std::string Completed(engine::Session& session, const schema::Schema& schema,
                      const std::map<std::string, std::string>& values, const std::string& from) {
  std::vector<std::string> outputs;
  std::vector<std::string> generated;
  for (const schema::Field& column : schema) {
    const std::string as_name = " AS " + engine::QuoteName(column.name);
    std::string value = "NULL";
    if (const auto given = values.find(column.name); given != values.end()) {
      value = given->second;
    } else if (IsGenerated(column)) {
      generated.push_back(GenerationSql(session, schema, column) + as_name);
    } else if (const auto fallback = Member<std::string>(column.metadata, schema::kDefaultKey)) {
      value = FromSparkSql(session, {}, *fallback, "the default of " + column.name);
    }
    outputs.push_back(engine::Cast(value, column.type) + as_name);
  }
  const std::string rows = fmt::format("SELECT {} FROM {}", Join(outputs, ", "), from);
  return generated.empty() ? rows
                           : fmt::format("SELECT * REPLACE ({}) FROM {}", Join(generated, ", "),
                                         engine::Enclose(rows));
}

void CheckFieldsFit(const schema::Field& column, const schema::DataType& given) {
  schema::Schema stored = {column};
  for (const std::string& name : AddMissingFields(stored, {{column.name, given}})) {
    // The fields of (1, 2) have no names, and go by position.
    if (!name.ends_with('.')) {
      throw Error("the table has no field {}. Add it with ALTER TABLE, or leave it out.", name);
    }
  }
}

class Rules {
 public:
  Rules(engine::Session& session, const lake::Metadata& metadata)
      : session_(session), metadata_(metadata) {}

  void AddCheck(const std::string& name, const std::string& expression) {
    Add(FromSparkSql(session_, metadata_.schema, expression, name) + " IS NOT TRUE",
        fmt::format("{} ({})", name, expression));
  }

  void AddColumn(const schema::Field& column) {
    AddField(column, Place(column.name));
    if (IsGenerated(column)) {
      Add(engine::QuoteName(column.name) + " IS DISTINCT FROM " +
              AsStored(metadata_, column, GenerationSql(session_, metadata_.schema, column)),
          fmt::format("the generated column {} ({})", column.name,
                      column.metadata[schema::kGenerationKey].get<std::string>()));
    }
  }

  std::string Apply(const std::string& query) const {
    if (cases_.empty()) {
      return query;
    }
    return fmt::format("FROM {} AS __silt_new WHERE CASE {} ELSE true END",
                       engine::Enclose(WithStoredPartitions(metadata_, metadata_.schema, query)),
                       cases_);
  }

 private:
  void AddField(const schema::Field& field, const Place& place) {
    if (!field.nullable) {
      Add(place.Any([](const std::string& value) { return value + " IS NULL"; }),
          "the NOT NULL constraint on " + place.name());
    }
    if (const auto invariant = Member<std::string>(field.metadata, schema::kInvariantKey)) {
      AddCheck("the invariant on " + place.name(),
               Json::parse(*invariant).at("expression").at("expression"));
    }
    // Spark keeps CHAR(n) and VARCHAR(n) as strings with this note.
    const std::string declared = field.metadata.value("__CHAR_VARCHAR_TYPE_STRING", "");
    if (field.type.id == schema::TypeId::kString && declared.ends_with(')')) {
      const size_t start = declared.find('(') + 1;
      const auto limit = ParseInteger(declared.substr(start, declared.size() - start - 1));
      Add(place.Any([&](const std::string& value) {
        return fmt::format("length(rtrim({})) > {}", value, limit.value_or(INT64_MAX));
      }),
          fmt::format("the type {} of {}", declared, place.name()));
    }
    for (size_t i = 0; i < field.type.children.size(); ++i) {
      AddField(field.type.children[i], place.Child(field.type, i));
    }
  }

  void Add(const std::string& is_broken, const std::string& rule) {
    cases_ += fmt::format(" WHEN {} THEN error({} || left(CAST(__silt_new AS VARCHAR), 400) || {})",
                          is_broken, engine::QuoteText(fmt::format("a row violates {}: ", rule)),
                          engine::QuoteText(". Nothing was changed. Fix the row, or the rule."));
  }

  engine::Session& session_;
  const lake::Metadata& metadata_;
  std::string cases_;
};

}  // namespace

std::string Checked(engine::Session& session, const lake::Metadata& metadata,
                    const std::string& query) {
  Rules rules(session, metadata);
  for (const schema::Field& column : metadata.schema) {
    rules.AddColumn(column);
  }
  for (const auto& [name, expression] : lake::CheckConstraints(metadata)) {
    rules.AddCheck("the CHECK constraint " + name, expression);
  }
  return rules.Apply(query);
}

std::string CompleteRows(engine::Session& session, const schema::Schema& schema,
                         const std::map<std::string, std::string>& values,
                         const std::string& from) {
  std::map<std::string, std::string> checked;
  for (const auto& [name, given] : values) {
    const schema::Field* column = schema::FindField(schema, name);
    std::string& value = checked[name] = engine::Enclose(given);
    if (column != nullptr && (column->type.Contains(schema::TypeId::kStruct) ||
                              column->type.Contains(schema::TypeId::kDouble) ||
                              column->type.Contains(schema::TypeId::kFloat))) {
      const schema::DataType type =
          session.Describe(fmt::format("SELECT {} FROM {}", value, from))[0].type;
      CheckFieldsFit(*column, type);
      value = UnlessChangedByCast(value, type, *column, Rounding::kAsInSql);
    }
  }
  return Completed(session, schema, checked, from);
}

std::string RowsByName(engine::Session& session, const schema::Schema& schema,
                       const schema::Schema& query_columns, const std::string& query) {
  std::map<std::string, std::string> values;
  std::vector<std::string> names;
  for (size_t i = 0; i < query_columns.size(); ++i) {
    names.push_back(fmt::format("__silt_column_{}", i));
    if (const schema::Field* column = schema::FindField(schema, query_columns[i].name)) {
      std::string& value = values[column->name] = names.back();
      if (query_columns[i].metadata.contains(engine::kNanosecondsKey)) {
        value = fmt::format(
            "CASE WHEN {0}::TIMESTAMP::TIMESTAMP_NS <> {0} THEN error({1} || {0}) ELSE {0} END",
            value,
            engine::QuoteText(fmt::format("a Delta table stores microseconds. CAST {} AS TIMESTAMP "
                                          "to cut this value, or AS VARCHAR to keep it: ",
                                          column->name)));
      }
      // Stored text has no collation, and a cast would keep it.
      if (query_columns[i].metadata.contains(engine::kCollatedKey)) {
        value = fmt::format("decode(encode({}))", value);
      }
      CheckFieldsFit(*column, query_columns[i].type);
      value = UnlessChangedByCast(value, query_columns[i].type, *column, Rounding::kNone);
    }
  }
  return Completed(session, schema, values,
                   fmt::format("{} AS __silt_rows({})", engine::Enclose(query), Join(names, ", ")));
}

std::string AsStored(const lake::Metadata& metadata, const schema::Field& column,
                     const std::string& value) {
  const bool has_length =
      column.type.id == schema::TypeId::kString || column.type.id == schema::TypeId::kBinary;
  return has_length && ContainsIgnoreCase(metadata.partition_columns, column.name)
             ? fmt::format("nullif({}, '')", value)
             : value;
}

std::string RowsAsStored(const Change& change, const schema::Schema& schema,
                         const schema::Schema& query_columns, const std::string& query) {
  return WithStoredPartitions(change.metadata(), schema,
                              RowsByName(change.session(), schema, query_columns, query));
}

void CheckFieldsFit(engine::Session& session, const schema::Field& column,
                    const std::string& query) {
  if (column.type.Contains(schema::TypeId::kStruct)) {
    CheckFieldsFit(column, session.Describe(query)[0].type);
  }
}

bool IsGenerated(const schema::Field& column) {
  return column.metadata.contains(schema::kGenerationKey);
}

}  // namespace silt::table
