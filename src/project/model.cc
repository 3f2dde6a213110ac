#include "project/model.h"

#include <algorithm>

#include "base/hash.h"
#include "base/strings.h"
#include "engine/definitions.h"
#include "project/variables.h"
#include "storage/path.h"

namespace silt::project {
namespace {

Clause ReadNested(const Option& option) {
  std::optional<Clause> clause;
  option.Read([&](engine::TokenReader& reader) { clause = Clause::Read(reader, option.place()); });
  SILT_CHECK(clause.has_value());
  return *clause;
}

void ReadHeader(const Clause& header, Model& model) {
  header.Allow({"name", "source", "kind", "description", "owner", "tags", "partitioned_by",
                "physical_properties"});
  model.place = header.place();
  model.kind = Clause("VIEW", header.place());
  const Option& name = header.Require("name", "silver.payments");
  model.name = name.DottedName();
  if (const auto fault = engine::NameFault(model.name)) {
    name.place().Fail(fmt::format("{} cannot name a model: {}", model.DisplayName(), *fault));
  }
  if (const Option* source = header.Find("source")) {
    model.source = ReadNested(*source);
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
  if (const Option* properties = header.Find("physical_properties")) {
    properties->Read(
        [&](engine::TokenReader& reader) { model.properties = engine::ReadProperties(reader); });
    model.layout_option = *properties;
  }
  if (const Option* columns = header.Find("partitioned_by")) {
    model.partitioned_by = columns->Names();
    model.layout_option = *columns;
  }
}

void ReadQuery(engine::TokenReader& reader, Model& model) {
  model.query_line = engine::LineAt(reader.sql(), reader.Peek().offset);
  if (reader.AtEnd()) {
    reader.FailExpecting("a query after the MODEL header");
  }
  const size_t start = reader.Peek().offset;
  while (!reader.AtEnd() && !reader.Sees(";")) {
    reader.Next();
  }
  model.query = reader.sql().substr(start, reader.Previous().end() - start);
  while (reader.Accept(";")) {
  }
  if (!reader.AtEnd()) {
    Place{model.place.file, engine::LineAt(reader.sql(), reader.Peek().offset)}.Fail(
        "a model holds one query, and here a second statement begins");
  }
  model.facts = engine::AnalyzeQuery(model.query);
  std::optional<int> source_line;
  std::erase_if(model.facts.tables, [&](engine::TableUse& use) {
    use.line += model.query_line - 1;
    const bool is_source = Join(use.name, ".") == kSourcePlaceholder;
    source_line = is_source ? use.line : source_line;
    return is_source;
  });
  if (source_line && !model.source) {
    Place{model.place.file, *source_line}.Fail(
        "the query reads @source, but the header names none. Add one, as in source FILES (path "
        "'landing').");
  }
  if (!source_line && model.source) {
    model.source->place().Fail(
        "the query never reads this source. Select FROM @source, or remove the source.");
  }
}

}  // namespace

std::string Model::QueryOver(std::string_view relation) const {
  return ReplaceAll(query, kSourcePlaceholder, relation);
}

Model Model::Parse(const std::string& file, std::string_view text, const Config& config) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string sql(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  Model model;
  try {
    sql = ExpandVariables(sql, config);
    engine::TokenReader reader(sql);
    if (!reader.Sees("MODEL (")) {
      reader.FailExpecting("a header such as MODEL (name silver.payments, kind FULL);");
    }
    ReadHeader(Clause::Read(reader, {file}), model);
    reader.Accept(";");
    ReadQuery(reader, model);
  } catch (const engine::SqlError& error) {
    Place{file, model.query.empty() ? error.line() : model.query_line + error.line() - 1}.Fail(
        error.what());
  }
  model.digest =
      HashBytes(ToText({model.source ? model.source->NormalForm() : "", model.kind.NormalForm(),
                        model.description.value_or(""), model.partitioned_by, model.properties,
                        model.facts.normal_form}))
          .Hex();
  return model;
}

std::vector<std::string> FindModelFiles(storage::Storage& storage, const Config& config) {
  constexpr const char* kFolder = "models";
  std::vector<std::string> files;
  storage.Walk(storage::JoinPath(config.folder, kFolder),
               {.wants =
                    [](std::string_view path, bool is_folder) {
                      return !storage::NameOf(path).starts_with('.') &&
                             (is_folder || Lower(path).ends_with(".sql"));
                    },
                .visit =
                    [&](std::string_view path, const storage::FileInfo& /*info*/) {
                      files.push_back(storage::JoinPath(kFolder, path));
                    }});
  std::ranges::sort(files);
  return files;
}

}  // namespace silt::project
