#include "delta/features.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "lake/properties.h"

namespace silt::delta {
namespace {

constexpr int kListedReaderVersion = 3;
constexpr int kListedWriterVersion = 7;

struct Feature {
  std::string_view name;
  int reader_version;  // The lowest versions that allow it.
  int writer_version;
};

// All that silt can both read and write.
constexpr std::array<Feature, 24> kFeatures = {{
    {feature::kAppendOnly, 1, 2},
    {"invariants", 1, 2},
    {"checkConstraints", 1, 3},
    {feature::kChangeDataFeed, 1, 4},
    {"generatedColumns", 1, 4},
    {feature::kColumnMapping, 2, 5},
    {"identityColumns", 1, 6},
    {"allowColumnDefaults", 1, 7},
    {feature::kCheckpointProtection, 1, 7},
    {feature::kClustering, 1, 7},
    {feature::kRowTracking, 1, 7},
    {feature::kCatalogManaged, 3, 7},
    {"domainMetadata", 1, 7},
    {feature::kInCommitTimestamp, 1, 7},
    {feature::kDeletionVectors, 3, 7},
    {"timestampNtz", 3, 7},
    {feature::kTypeWidening, 3, 7},
    {"typeWidening-preview", 3, 7},
    {feature::kV2Checkpoint, 3, 7},
    {"vacuumProtocolCheck", 3, 7},
    {"variantType", 3, 7},
    {"variantType-preview", 3, 7},
    {"variantShredding", 3, 7},
    {"variantShredding-preview", 3, 7},
}};

const Feature* FindFeature(std::string_view name) {
  const auto* found = std::ranges::find(kFeatures, name, &Feature::name);
  return found == kFeatures.end() ? nullptr : found;
}

void CheckFeatures(const Features& features, std::string_view role) {
  std::vector<std::string> unknown;
  std::ranges::copy_if(features, std::back_inserter(unknown),
                       [](const std::string& name) { return FindFeature(name) == nullptr; });
  if (!unknown.empty()) {
    throw Error("the table needs the {} feature {}, which silt does not support", role,
                Join(unknown, ", "));
  }
}

Features FeaturesInUse(const lake::Metadata& metadata) {
  Features used;
  const auto use_if = [&](bool in_use, const char* name) {
    if (in_use) {
      used.insert(name);
    }
  };
  use_if(lake::Flag(metadata, lake::property::kAppendOnly), feature::kAppendOnly);
  use_if(lake::Flag(metadata, lake::property::kChangeDataFeed), feature::kChangeDataFeed);
  use_if(lake::Flag(metadata, lake::property::kDeletionVectors), feature::kDeletionVectors);
  use_if(lake::Flag(metadata, lake::property::kInCommitTimestamps), feature::kInCommitTimestamp);
  use_if(lake::Flag(metadata, lake::property::kTypeWidening), feature::kTypeWidening);
  use_if(lake::Text(metadata, lake::property::kColumnMapping) != "none", feature::kColumnMapping);
  use_if(lake::Text(metadata, lake::property::kCheckpointPolicy) == "v2", feature::kV2Checkpoint);
  use_if(!lake::CheckConstraints(metadata).empty(), "checkConstraints");
  use_if(lake::Flag(metadata, lake::property::kRowTracking), feature::kRowTracking);
  use_if(lake::Flag(metadata, lake::property::kVariantShredding), "variantShredding");
  use_if(!metadata.clustering_columns.empty(), feature::kClustering);
  schema::ForEachField(metadata.schema, [&](const schema::Field& field) {
    use_if(field.metadata.contains(schema::kIdentityStartKey), "identityColumns");
    use_if(field.type.Contains(schema::TypeId::kVariant), "variantType");
    use_if(!field.nullable || field.metadata.contains(schema::kInvariantKey), "invariants");
    use_if(field.metadata.contains(schema::kGenerationKey), "generatedColumns");
    use_if(field.metadata.contains(schema::kDefaultKey), "allowColumnDefaults");
    use_if(field.type.Contains(schema::TypeId::kTimestampNtz), "timestampNtz");
  });
  return used;
}

// Moves the properties that ask for a version or feature into `protocol` and `wanted`.
void TakeRequests(lake::Metadata& metadata, Protocol& protocol, Features& wanted) {
  constexpr std::string_view kFeaturePrefix = "delta.feature.";
  std::erase_if(metadata.configuration, [&](const auto& entry) {
    const auto& [name, value] = entry;
    const auto version = static_cast<int>(ParseInteger(value).value_or(0));
    if (name == "delta.minReaderVersion") {
      protocol.min_reader_version = std::max(protocol.min_reader_version, version);
    } else if (name == "delta.minWriterVersion") {
      protocol.min_writer_version = std::max(protocol.min_writer_version, version);
    } else if (name.starts_with(kFeaturePrefix)) {
      wanted.insert(name.substr(kFeaturePrefix.size()));
    } else {
      return false;
    }
    return true;
  });
  if (wanted.contains(feature::kClustering) || wanted.contains(feature::kRowTracking)) {
    wanted.insert("domainMetadata");
  }
  if (wanted.contains("variantShredding")) {
    wanted.insert("variantType");
  }
  // A preview's name serves as well, and its writers may know no other.
  std::erase_if(wanted, [&](const std::string& name) {
    return protocol.writer_features.contains(name + "-preview") && name.starts_with("variant");
  });
  if (wanted.contains(feature::kCatalogManaged) && !Supports(protocol, feature::kCatalogManaged)) {
    throw Error("only its catalog can make a table catalogManaged. Create the table there.");
  }
}

}  // namespace

void CheckReadable(const Protocol& protocol) {
  if (protocol.min_reader_version > kListedReaderVersion || protocol.min_reader_version < 1) {
    throw Error("the table needs reader version {}, and silt reads versions 1 to {}",
                protocol.min_reader_version, kListedReaderVersion);
  }
  CheckFeatures(protocol.reader_features, "reader");
}

void CheckReadable(const lake::Metadata& metadata) {
  schema::ForEachField(metadata.schema, [](const schema::Field& field) {
    for (const Json& change : field.metadata.value(schema::kTypeChangesKey, Json::array())) {
      const std::string from = change.at("fromType");
      const std::string to = change.at("toType");
      const auto narrow = schema::ParsePrimitive(from);
      const auto wide = schema::ParsePrimitive(to);
      if (!narrow || !wide || !schema::IsWidening(*narrow, *wide)) {
        throw Error(
            "the column {} was changed from {} to {}, which is no typeWidening that silt "
            "supports",
            field.name, from, to);
      }
    }
  });
}

void CheckWritable(const Protocol& protocol) {
  if (protocol.min_writer_version > kListedWriterVersion) {
    throw Error("the table needs writer version {}, and silt writes versions 1 to {}",
                protocol.min_writer_version, kListedWriterVersion);
  }
  CheckFeatures(protocol.writer_features, "writer");
}

bool Supports(const Protocol& protocol, std::string_view feature) {
  if (protocol.min_writer_version >= kListedWriterVersion) {
    return protocol.writer_features.contains(feature) || protocol.reader_features.contains(feature);
  }
  const Feature* known = FindFeature(feature);
  return known != nullptr && known->writer_version <= protocol.min_writer_version &&
         known->reader_version <= protocol.min_reader_version;
}

Features SupportedFeatures(const Protocol& protocol) {
  Features features = protocol.writer_features;
  for (const Feature& feature : kFeatures) {
    if (Supports(protocol, feature.name)) {
      features.emplace(feature.name);
    }
  }
  return features;
}

Protocol ProtocolFor(lake::Metadata& metadata, const std::optional<Protocol>& current) {
  Protocol protocol = current.value_or(Protocol());
  Features wanted = FeaturesInUse(metadata);
  TakeRequests(metadata, protocol, wanted);
  CheckFeatures(wanted, "table");
  for (const std::string& name : wanted) {
    const Feature& feature = *FindFeature(name);
    protocol.min_reader_version = std::max(protocol.min_reader_version, feature.reader_version);
    protocol.min_writer_version = std::max(protocol.min_writer_version, feature.writer_version);
  }
  if (protocol.min_reader_version >= kListedReaderVersion) {
    protocol.min_writer_version = kListedWriterVersion;
  }
  if (protocol.min_writer_version < kListedWriterVersion) {
    return protocol;
  }
  for (const Feature& feature : kFeatures) {
    if (wanted.contains(feature.name) || (current && Supports(*current, feature.name))) {
      protocol.writer_features.emplace(feature.name);
      if (feature.reader_version > 1 && protocol.min_reader_version >= kListedReaderVersion) {
        protocol.reader_features.emplace(feature.name);
      }
    }
  }
  return protocol;
}

Protocol WithoutDeletionVectors(Protocol protocol) {
  protocol.reader_features.erase(feature::kDeletionVectors);
  protocol.writer_features.erase(feature::kDeletionVectors);
  protocol.writer_features.insert(feature::kCheckpointProtection);
  protocol.min_reader_version = 1;
  for (const std::string& name : protocol.reader_features) {
    protocol.min_reader_version =
        std::max(protocol.min_reader_version, FindFeature(name)->reader_version);
  }
  if (protocol.min_reader_version < kListedReaderVersion) {
    protocol.reader_features.clear();
  }
  return protocol;
}

}  // namespace silt::delta
