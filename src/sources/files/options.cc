#include "sources/files/options.h"

#include <algorithm>

#include "base/clock.h"
#include "base/strings.h"
#include "sources/debezium/debezium.h"
#include "sources/debezium/envelope.h"
#include "sources/files/decoder.h"

namespace silt::sources::files {
namespace {

using records::ReadEnum;

char ReadCharacter(const project::Option& option, bool may_be_empty) {
  const std::string text = ReplaceAll(option.Text(), "\\t", "\t");
  if (text.size() > 1 || (text.empty() && !may_be_empty) || text == "\n") {
    option.place().Fail(
        fmt::format("{} must be one ASCII character, such as ';' or '\\t'", option.name()));
  }
  return text[0];
}

void ReadDialect(const project::Clause& clause, Options& options) {
  if (const auto* option = clause.Find("encoding")) {
    options.encoding = option->Text();
    if (!Decoder::Knows(*options.encoding)) {
      option->place().Fail(fmt::format(
          "there is no encoding {}. Give a name that iconv -l lists, such as 'windows-1252'.",
          *options.encoding));
    }
  }
  if (const auto* option = clause.Find("sheet")) {
    options.sheet = ParseInteger(option->value()) ? option->value() : option->Text();
  }
  if (const auto* option = clause.Find("row_tag")) {
    options.row_tag = option->Text();
  }
  options.states_quoting = clause.Find("quote") != nullptr || clause.Find("escape") != nullptr;
  if (const auto* option = clause.Find("delimiter")) {
    options.delimiter = ReadCharacter(*option, false);
  }
  if (const auto* option = clause.Find("quote")) {
    options.escape = options.quote = ReadCharacter(*option, true);
  }
  if (const auto* option = clause.Find("escape")) {
    options.escape = ReadCharacter(*option, false);
  }
  if (const auto* option = clause.Find("header")) {
    options.has_header = option->Flag();
  }
  if (const auto* option = clause.Find("skip_lines")) {
    options.skip_lines = option->value() == "0" ? 0 : option->PositiveInteger();
  }
  if (const auto* option = clause.Find("decimal_comma")) {
    options.decimal_comma = option->Flag();
  }
  if (const auto* option = clause.Find("null_values")) {
    options.null_values = option->Names();
  }
}

void ReadCleaning(const project::Clause& clause, Options& options) {
  options.cleaning = ReadEnum<Cleaning>(clause, "clean_source", {"off", "archive", "delete"})
                         .value_or(Cleaning::kOff);
  if (options.cleaning == Cleaning::kArchive) {
    options.archive_path = clause.Require("archive_path", "'archive'").Text();
  } else {
    clause.Refuse({"archive_path"}, "without clean_source archive");
  }
  if (options.cleaning == Cleaning::kOff) {
    clause.Refuse({"retention"}, "without clean_source");
  }
  const project::Option* retention = clause.Find("retention");
  options.retention_ms = retention != nullptr ? retention->DurationMillis() : 30 * kMillisPerDay;
}

void ReadDmsOptions(const project::Clause& clause, Options& options) {
  const auto envelope = std::static_pointer_cast<const debezium::ChangeEnvelope>(options.envelope);
  if (!envelope || envelope->settings().producer != debezium::Producer::kDms) {
    clause.Refuse({"columns", "added_columns"}, "without envelope dms");
    return;
  }
  options.dms = envelope;
  clause.Refuse({"skip_lines"}, "with envelope dms");
  if (options.has_header == true || options.format.value_or(Format::kCsv) != Format::kCsv) {
    clause.Refuse({"columns", "added_columns"}, "on files that name their columns");
  }
  if (const auto* option = clause.Find("columns")) {
    options.columns = option->Names();
  }
  if (const auto* option = clause.Find("added_columns")) {
    options.added_columns = option->Names();
  }
}

void RefuseIdleOptions(const project::Clause& clause, const Options& options,
                       const Consumer& consumer) {
  if (consumer.kind.replaces_table()) {
    clause.Refuse({"max_files_per_batch", "max_bytes_per_batch", "on_change", "clean_source"},
                  "under a kind that reads all files each time");
  }
  if (!options.format) {
    return;
  }
  if (options.format != Format::kCsv) {
    clause.Refuse({"delimiter", "quote", "escape"}, "except on CSV");
  }
  if (options.format != Format::kCsv && options.format != Format::kWorkbook) {
    clause.Refuse({"header", "skip_lines", "decimal_comma", "null_values"},
                  "except on CSV and Excel");
  }
  if (options.format == Format::kWorkbook) {
    clause.Refuse({"encoding"}, "on Excel");
  } else {
    clause.Refuse({"sheet"}, "except on Excel");
  }
  if (options.format == Format::kXml) {
    clause.Require("row_tag", "'order'");
  } else {
    clause.Refuse({"row_tag"}, "except on XML");
  }
  if (options.format == Format::kParquet || options.format == Format::kAvro) {
    clause.Refuse({"infer_types", "encoding", "date_order"}, "on files that state their types");
  }
  if (options.format != Format::kJson && options.format != Format::kAvro && !options.dms) {
    clause.Refuse({"envelope"}, "except on JSON and Avro");
  }
  if (options.format == Format::kText) {
    clause.Refuse({"infer_types", "schema_hints", "schema_evolution", "date_order"},
                  "on text files");
  }
}

}  // namespace

Options Options::Read(const project::Clause& clause, const Consumer& consumer) {
  Options options;
  options.ReadShared(clause, consumer,
                     debezium::WithOptionNames({"path",
                                                "format",
                                                "max_files_per_batch",
                                                "max_bytes_per_batch",
                                                "on_change",
                                                "clean_source",
                                                "archive_path",
                                                "retention",
                                                "encoding",
                                                "delimiter",
                                                "quote",
                                                "escape",
                                                "header",
                                                "skip_lines",
                                                "decimal_comma",
                                                "null_values",
                                                "sheet",
                                                "row_tag",
                                                "columns",
                                                "added_columns"}));
  const project::Option& path = clause.Require("path", "'landing'");
  options.path = path.Text();
  if (options.path.empty()) {
    path.place().Fail("path is empty. Name a folder, a file or a pattern.");
  }
  // TSV is CSV with a delimiter that is detected anyway.
  constexpr std::array kFormats = {Format::kJson,     Format::kCsv,      Format::kCsv,
                                   Format::kParquet,  Format::kAvro,     Format::kText,
                                   Format::kWorkbook, Format::kWorkbook, Format::kXml};
  if (const auto format = ReadEnum<size_t>(
          clause, "format",
          {"json", "csv", "tsv", "parquet", "avro", "text", "xlsx", "excel", "xml"})) {
    options.format = kFormats.at(*format);
  }
  if (const auto* limit = clause.Find("max_files_per_batch")) {
    options.max_files_per_batch = limit->PositiveInteger();
  }
  if (const auto* limit = clause.Find("max_bytes_per_batch")) {
    options.max_bytes_per_batch = limit->Bytes();
  }
  options.on_change = ReadEnum<OnChange>(clause, "on_change", {"reload", "ignore"});
  ReadCleaning(clause, options);
  ReadDialect(clause, options);
  options.envelope = debezium::ReadEnvelope(clause, consumer);
  ReadDmsOptions(clause, options);
  RefuseIdleOptions(clause, options, consumer);
  options.keeps_empty_rows = consumer.kind.reads_exports && !consumer.takes_whole_rows;
  return options;
}

}  // namespace silt::sources::files
