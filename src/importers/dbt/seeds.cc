#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/dbt/draft.h"
#include "importers/sql_text.h"

namespace silt::importers::dbt {
namespace {

// dbt reads the word null as NULL.
bool HasNullWord(const std::string& csv) {
  const std::string cells = "," + ReplaceAll(ReplaceAll(Lower(csv), "\r", ""), "\n", ",") + ",";
  return cells.find(",null,") != std::string::npos;
}

}  // namespace

void MaterializeSeed(const ProjectFolder& original, Settings& settings, Draft& draft,
                     Conversion& conversion) {
  const std::string file = "seeds/" + draft.resource->path;
  const std::string csv = original.Text(draft.resource->place.file);
  conversion.files[file] = original.Bytes(draft.resource->place.file);
  settings.Take("materialized");
  settings.Take("quote_columns");
  const Value types = settings.Take("column_types");
  const std::string delimiter =
      settings.Take("delimiter").IsTrue() ? settings.Peek("delimiter").ToString() : ",";
  std::vector<std::string> options = {"path " + engine::QuoteText(file)};
  if (delimiter != ",") {
    options.push_back("delimiter " + engine::QuoteText(delimiter));
  }
  if (HasNullWord(ReplaceAll(csv, delimiter, ","))) {
    options.emplace_back("null_values ('', 'null', 'NULL', 'Null')");
  }
  draft.properties.push_back("kind SEED " + Parenthesize(options));
  // A folder's column_types also name the columns of other seeds.
  const std::vector<std::string> header =
      Split(ReplaceAll(ReplaceAll(csv.substr(0, csv.find('\n')), "\"", ""), delimiter, "\n"), '\n');
  std::vector<std::string> columns;
  for (const std::string& column : header) {
    if (const Value type = types[column]; type.IsText()) {
      columns.push_back(SqlName(column) + " " + type.text);
    }
  }
  if (!columns.empty()) {
    draft.properties.push_back("columns " + Parenthesize(columns));
  }
}

}  // namespace silt::importers::dbt
