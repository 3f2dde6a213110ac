#include "project/library.h"

#include <algorithm>

#include "base/strings.h"
#include "storage/path.h"

namespace silt::project {
namespace {

std::map<std::string, std::string> ReadDefaults(const Option& option) {
  const std::string text = "defaults " + option.value();
  engine::TokenReader reader(text);
  std::map<std::string, std::string> defaults;
  const Clause clause = Clause::Read(reader, option.place());
  for (const Option& each : clause.options()) {
    defaults[each.name()] = each.value();
  }
  return defaults;
}

std::vector<Piece> PiecesIn(storage::Storage& storage, const Config& config, const char* folder) {
  std::vector<Piece> pieces;
  for (const std::string& file : FindFiles(storage, config, folder, ".sql")) {
    std::ranges::move(SplitPieces(ReadProjectFile(storage, config, file), {file}),
                      std::back_inserter(pieces));
  }
  return pieces;
}

std::string MacroNameIn(const Piece& piece) {
  engine::TokenReader reader(piece.text);
  while (!reader.AtEnd() && !reader.Peek(1).Is("(")) {
    reader.Next();
  }
  return Lower(reader.Peek().Value());
}

}  // namespace

std::vector<Piece> SplitPieces(std::string_view text, const Place& start) {
  std::vector<Piece> pieces;
  for (const std::string_view statement :
       AtPlace(start, [&] { return engine::SplitStatements(text); })) {
    const int line = engine::LineAt(text, statement.data() - text.data());
    pieces.push_back({std::string(statement), {start.file, start.line + line - 1}});
  }
  return pieces;
}

std::vector<std::string> FindFiles(storage::Storage& storage, const Config& config,
                                   const std::string& folder, std::string_view ending) {
  std::vector<std::string> files;
  storage.Walk(storage::JoinPath(config.folder, folder),
               {.wants =
                    [&](std::string_view path, bool is_folder) {
                      return !storage::NameOf(path).starts_with('.') &&
                             (is_folder || Lower(path).ends_with(ending));
                    },
                .visit =
                    [&](std::string_view path, const storage::FileInfo& /*info*/) {
                      files.push_back(storage::JoinPath(folder, path));
                    }});
  std::ranges::sort(files);
  return files;
}

std::string ReadProjectFile(storage::Storage& storage, const Config& config,
                            const std::string& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string text = storage.ReadAll(storage::JoinPath(config.folder, file));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    Place{file}.Fail("the file is in UTF-16. Save it as UTF-8.");
  }
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

void TakeAudits(std::vector<Piece>& pieces, AuditDefinitions& audits) {
  std::vector<Piece> others;
  for (size_t i = 0; i < pieces.size(); ++i) {
    engine::TokenReader reader(pieces[i].text);
    const Place& place = pieces[i].place;
    if (!reader.Sees("AUDIT (")) {
      others.push_back(pieces[i]);
      continue;
    }
    AtPlace(place, [&] {
      const Clause header = Clause::Read(reader, place);
      if (!reader.AtEnd()) {
        reader.FailExpecting("a semicolon after the AUDIT header");
      }
      header.Allow({"name", "blocking", "defaults", "description"});
      const std::string name = Lower(header.Require("name", "has_rows").Text());
      if (++i == pieces.size()) {
        place.Fail("a query must follow this header. It gives the rows that are wrong.");
      }
      AuditDefinition audit{pieces[i], header.Flag("blocking", true)};
      if (const Option* defaults = header.Find("defaults")) {
        audit.defaults = ReadDefaults(*defaults);
      }
      if (const auto [entry, is_new] = audits.emplace(name, audit); !is_new) {
        place.Fail(fmt::format("the audit {} is already defined at {}. Rename one of them.", name,
                               entry->second.query.place.ToString()));
      }
    });
  }
  pieces = std::move(others);
}

Library Library::Load(storage::Storage& storage, const Config& config) {
  Library library{.scope = {.variables = config.variables},
                  .connections = config.connections,
                  .iceberg = config.iceberg};
  std::ranges::copy(std::views::keys(config.catalogs), std::back_inserter(library.catalogs));
  const std::vector<Piece> macros = PiecesIn(storage, config, "macros");
  for (const Piece& piece : macros) {
    library.scope.macros.insert(MacroNameIn(piece));
  }
  for (const Piece& piece : macros) {
    AtPlace(piece.place, [&] {
      std::set<std::string> batch_macros;
      Macro macro{ExpandVariables(piece.text, library.scope, batch_macros), piece.place};
      if (!batch_macros.empty()) {
        piece.place.Fail(fmt::format("a macro cannot use @{}. Pass it in as an argument.",
                                     *batch_macros.begin()));
      }
      std::string name;
      macro.facts = engine::AnalyzeMacro(macro.statement, name);
      if (const auto [entry, is_new] = library.macros.emplace(name, macro); !is_new) {
        piece.place.Fail(fmt::format("the macro {} is already defined at {}. Rename one of them.",
                                     name, entry->second.place.ToString()));
      }
    });
  }
  std::vector<Piece> audits = PiecesIn(storage, config, "audits");
  TakeAudits(audits, library.audits);
  if (!audits.empty()) {
    audits[0].place.Fail("expected a header such as AUDIT (name has_rows); before this query");
  }
  return library;
}

void Library::IncludeMacros(engine::QueryFacts& facts, int line) const {
  std::set<std::string> included;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (const auto& [name, macro] : macros) {
      if (facts.functions.contains(name) && included.insert(name).second) {
        facts.Include(macro.facts, line);
        has_grown = true;
      }
    }
  }
  for (const std::string& name : facts.table_functions) {
    facts.has_hidden_input = facts.has_hidden_input || !macros.contains(name);
  }
}

}  // namespace silt::project
