#include "lake/properties.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"

namespace silt::lake {
namespace {

enum class Kind : uint8_t { kFlag, kInteger, kPositive, kBytes, kDuration, kChoice, kText };

struct Definition {
  std::string name;
  Kind kind;
  std::string fallback;
  std::vector<std::string> choices;
};

const std::vector<Definition>& Definitions() {
  static const std::vector<Definition> kDefinitions = {
      {property::kAppendOnly, Kind::kFlag, "false"},
      {property::kAutoCompact, Kind::kFlag, "false"},
      {property::kChangeDataFeed, Kind::kFlag, "false"},
      {property::kCheckpointInterval, Kind::kPositive, "10"},
      {property::kCheckpointPolicy, Kind::kChoice, "classic", {"classic", "v2"}},
      {property::kCheckpointsProtectedBefore, Kind::kInteger, "0"},
      {property::kCodec,
       Kind::kChoice,
       "snappy",
       {"snappy", "zstd", "gzip", "lz4", "lz4_raw", "uncompressed", "none"}},
      {property::kColumnMapping, Kind::kChoice, "none", {"none", "name", "id"}},
      {property::kDeletionVectors, Kind::kFlag, "false"},
      {property::kFileRetention, Kind::kDuration, "7 days"},
      {property::kIceberg, Kind::kChoice, "false", {"true", "false", "v2", "v3"}},
      {property::kIndexedColumnCount, Kind::kInteger, "32"},
      {property::kIndexedColumns, Kind::kText, ""},
      {property::kInCommitTimestamps, Kind::kFlag, "false"},
      {property::kInCommitTimestampsFrom, Kind::kInteger, "0"},
      {property::kInCommitTimestampsSince, Kind::kInteger, "0"},
      {property::kLogCleanup, Kind::kFlag, "true"},
      {property::kLogRetention, Kind::kDuration, "30 days"},
      {property::kMaxColumnId, Kind::kInteger, "0"},
      {property::kRowIdColumn, Kind::kText, ""},
      {property::kRowTracking, Kind::kFlag, "false"},
      {property::kRowTrackingSuspended, Kind::kFlag, "false"},
      {property::kRowVersionColumn, Kind::kText, ""},
      {property::kStatsAsJson, Kind::kFlag, "true"},
      {property::kStatsAsStruct, Kind::kFlag, "false"},
      {property::kTargetFileSize, Kind::kBytes, "128MiB"},
      {property::kTypeWidening, Kind::kFlag, "false"},
      {property::kVariantShredding, Kind::kFlag, "false"},
      // Hints that only other writers act on.
      {"delta.autoOptimize.optimizeWrite", Kind::kFlag, "false"},
      {"delta.isolationLevel", Kind::kText, ""},
      {"delta.randomizeFilePrefixes", Kind::kFlag, "false"},
      {"delta.randomPrefixLength", Kind::kPositive, "2"},
      {"delta.tuneFileSizesForRewrites", Kind::kFlag, "false"},
      // Requests, which the Delta format moves into the protocol.
      {"delta.minReaderVersion", Kind::kChoice, "1", {"1", "2", "3"}},
      {"delta.minWriterVersion", Kind::kChoice, "2", {"1", "2", "3", "4", "5", "6", "7"}},
  };
  return kDefinitions;
}

const Definition& DefinitionOf(std::string_view name) {
  std::vector<std::string> names;
  for (const Definition& definition : Definitions()) {
    if (EqualsIgnoreCase(definition.name, name)) {
      return definition;
    }
  }
  for (const Definition& definition : Definitions()) {
    names.push_back(definition.name);
  }
  throw Error("silt cannot set the table property {}. {}", name, Suggest(name, names));
}

// The value as a number: 0 or 1 for a flag, and 0 for a word.
int64_t Evaluate(const Definition& definition, const std::string& value) {
  const auto expect = [&](std::optional<int64_t> number, std::string_view expected) {
    if (!number) {
      throw Error("the table property {} is '{}', and must be {}", definition.name, value,
                  expected);
    }
    return *number;
  };
  const auto when = [](bool valid, int64_t number) {
    return valid ? std::optional(number) : std::nullopt;
  };
  switch (definition.kind) {
    case Kind::kFlag:
      return expect(when(ContainsIgnoreCase({"true", "false"}, value),
                         EqualsIgnoreCase(value, "true") ? 1 : 0),
                    "true or false");
    case Kind::kInteger:
      return expect(ParseInteger(value), "a whole number");
    case Kind::kPositive: {
      const int64_t number = ParseInteger(value).value_or(0);
      return expect(when(number > 0, number), "a number above 0");
    }
    case Kind::kBytes: {
      const int64_t bytes = ParseBytes(value).value_or(0);
      return expect(when(bytes > 0, bytes), "a size such as '128MB'");
    }
    case Kind::kDuration:
      return expect(ParseDurationMillis(value), "a duration such as 'interval 7 days'");
    case Kind::kChoice:
      return expect(when(ContainsIgnoreCase(definition.choices, value), 0),
                    "one of " + Join(definition.choices, ", "));
    case Kind::kText:
      break;
  }
  return 0;
}

const std::string& ValueOf(const Metadata& metadata, const Definition& definition) {
  const auto found = metadata.configuration.find(definition.name);
  return found == metadata.configuration.end() ? definition.fallback : found->second;
}

}  // namespace

bool Flag(const Metadata& metadata, std::string_view name) {
  return Number(metadata, name) != 0;
}

int64_t Number(const Metadata& metadata, std::string_view name) {
  const Definition& definition = DefinitionOf(name);
  return Evaluate(definition, ValueOf(metadata, definition));
}

std::string Text(const Metadata& metadata, std::string_view name) {
  const Definition& definition = DefinitionOf(name);
  const std::string& value = ValueOf(metadata, definition);
  Evaluate(definition, value);
  return definition.kind == Kind::kChoice ? Lower(value) : value;
}

std::optional<int> IcebergVersion(const Metadata& metadata) {
  const std::string choice = Text(metadata, property::kIceberg);
  if (choice == "false") {
    return std::nullopt;
  }
  return choice == "v3" ? 3 : 2;
}

void SetProperty(Properties& properties, const std::string& name, const std::string& value) {
  const std::string lower = Lower(name);
  if (lower.starts_with(property::kConstraintPrefix)) {
    throw Error("{} is a constraint. Add it with ALTER TABLE ... ADD CONSTRAINT.", name);
  }
  if ((!lower.starts_with("delta.") && lower != property::kIceberg) ||
      name.starts_with("delta.feature.")) {
    properties[name] = value;
    return;
  }
  const Definition& definition = DefinitionOf(name);
  Evaluate(definition, value);
  const bool is_word = definition.kind == Kind::kFlag || definition.kind == Kind::kChoice;
  properties[definition.name] = is_word ? Lower(value) : value;
}

Properties CheckConstraints(const Metadata& metadata) {
  constexpr std::string_view kPrefix = property::kConstraintPrefix;
  Properties constraints;
  for (const auto& [name, sql] : metadata.configuration) {
    if (Lower(name).starts_with(kPrefix)) {
      constraints[name.substr(kPrefix.size())] = sql;
    }
  }
  return constraints;
}

}  // namespace silt::lake
