#include "sources/files/file_names.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "sources/debezium/envelope.h"
#include "sources/files/input_file.h"

namespace silt::sources::files {
namespace {

// Empty if it has no dot.
std::string_view EndingOf(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : name.substr(dot + 1);
}

bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view each) {
    return each.size() == word.size() && EqualsIgnoreCase(each, word);
  });
}

}  // namespace

bool IsHiddenName(std::string_view name) {
  // A folder such as _loaded=2024-01-15 is a partition.
  return name.starts_with('.') || (name.starts_with('_') && name.find('=') == std::string::npos);
}

bool IsFinishedName(std::string_view name) {
  return !IsHiddenName(name) &&
         !IsAmong(EndingOf(name),
                  {"tmp", "temp", "part", "partial", "filepart", "crdownload", "download",
                   "opdownload", "inprogress", "uploading", "!ut", "!qb", "aria2", "_copying_"});
}

bool IsSideName(std::string_view name) {
  const std::string_view ending = EndingOf(name);
  if (name.ends_with('~') || name.starts_with("~$") ||
      (name.starts_with('#') && name.ends_with('#')) ||
      IsAmong(name, {"thumbs.db", "desktop.ini"}) ||
      IsAmong(ending, {"bak", "orig", "swp", "md5", "sha1", "sha256", "sha512", "crc", "sig",
                       "checksum", "manifest", "md", "rst", "done", "ok", "lock"})) {
    return true;
  }
  // A ship's manifest.csv is data, and so is license.json.
  const std::string stem = Lower(name.substr(0, name.find('.')));
  const bool is_prose = IsAmong(ending, {"", "txt", "html", "pdf"});
  return (is_prose && (stem.starts_with("readme") ||
                       IsAmong(stem, {"license", "licence", "notice", "changelog", "checksums",
                                      "md5sums", "sha1sums", "sha256sums", "sha512sums"}))) ||
         ((is_prose || IsAmong(ending, {"json", "xml"})) &&
          (stem.ends_with("manifest") || stem.starts_with("manifest-")));
}

std::string_view WithoutCompression(std::string_view name) {
  const std::string_view ending = EndingOf(name);
  return IsAmong(ending, {"gz", "gzip", "zst", "zstd", "bz2", "xz"})
             ? name.substr(0, name.size() - ending.size() - 1)
             : name;
}

std::string_view PlainName(std::string_view name) {
  name = WithoutCompression(name);
  const std::string_view start = name.substr(0, name.find_last_not_of("0123456789.-_") + 1);
  const std::string_view rest = name.substr(start.size());
  const bool is_rotated = rest.size() > 1 && !IsDigit(rest[0]) && !EndingOf(start).empty();
  return is_rotated ? WithoutCompression(start) : name;
}

bool IsRotatedName(std::string_view name) {
  const std::string_view turn = EndingOf(WithoutCompression(name));
  return turn.size() <= 2 && ParseInteger(turn) &&
         EqualsIgnoreCase(EndingOf(PlainName(name)), "log");
}

std::optional<Format> FormatOfName(std::string_view name) {
  static const std::map<std::string, Format> kEndings = {
      {"json", Format::kJson},     {"jsonl", Format::kJson}, {"ndjson", Format::kJson},
      {"geojson", Format::kJson},  {"csv", Format::kCsv},    {"tsv", Format::kCsv},
      {"tab", Format::kCsv},       {"psv", Format::kCsv},    {"parquet", Format::kParquet},
      {"pq", Format::kParquet},    {"avro", Format::kAvro},  {"txt", Format::kText},
      {"text", Format::kText},     {"log", Format::kText},   {"xlsx", Format::kWorkbook},
      {"xlsm", Format::kWorkbook}, {"xml", Format::kXml},    {"zip", Format::kArchive},
      {"tar", Format::kArchive},   {"tgz", Format::kArchive}};
  const auto found = kEndings.find(Lower(EndingOf(PlainName(name))));
  return found == kEndings.end() ? std::nullopt : std::optional(found->second);
}

Format FormatOf(std::string_view name, const Options& options) {
  const auto named = FormatOfName(name);
  const auto format = options.format && named != Format::kArchive ? options.format : named;
  if (!format) {
    throw FileError(
        "its name does not tell its format. Set the option format, or narrow the path with a "
        "pattern such as '*.json'");
  }
  if (!options.envelope || format == Format::kJson || format == Format::kArchive) {
    return *format;
  }
  const debezium::Producer producer =
      std::static_pointer_cast<const debezium::ChangeEnvelope>(options.envelope)
          ->settings()
          .producer;
  if (producer == debezium::Producer::kDebezium && format != Format::kAvro) {
    throw FileError(
        "it is neither JSON nor Avro, so it holds no Debezium events. Set format, or narrow the "
        "path");
  }
  if (producer == debezium::Producer::kDms && format != Format::kCsv &&
      format != Format::kParquet) {
    throw FileError(
        "it is not JSON, CSV or Parquet, as DMS writes. Set format, or narrow the path");
  }
  if (producer == debezium::Producer::kGoldenGate) {
    throw FileError(
        "it is not JSON, as GoldenGate's messages must be. Set format, or narrow the path");
  }
  return *format;
}

}  // namespace silt::sources::files
