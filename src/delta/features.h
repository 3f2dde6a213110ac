#pragma once

#include <optional>
#include <string_view>

#include "delta/actions.h"

// The one place that decides whether a table can be read or written, and which protocol it needs.
namespace silt::delta {

namespace feature {
inline constexpr const char* kCatalogManaged = "catalogManaged";
inline constexpr const char* kCheckpointProtection = "checkpointProtection";
inline constexpr const char* kClustering = "clustering";
inline constexpr const char* kRowTracking = "rowTracking";
inline constexpr const char* kAppendOnly = "appendOnly";
inline constexpr const char* kChangeDataFeed = "changeDataFeed";
inline constexpr const char* kColumnMapping = "columnMapping";
inline constexpr const char* kDeletionVectors = "deletionVectors";
inline constexpr const char* kInCommitTimestamp = "inCommitTimestamp";
inline constexpr const char* kTypeWidening = "typeWidening";
inline constexpr const char* kV2Checkpoint = "v2Checkpoint";
}  // namespace feature

// Each throws an error that names what silt lacks.
void CheckReadable(const Protocol& protocol);
void CheckReadable(const lake::Metadata& metadata);
void CheckWritable(const Protocol& protocol);

// Whether the protocol lists the feature, or its version implies it.
bool Supports(const Protocol& protocol, std::string_view feature);
Features SupportedFeatures(const Protocol& protocol);

// The lowest protocol that allows `metadata` and all that `current` allows. Properties that ask for
// a version or a feature are honoured, and removed from `metadata`.
Protocol ProtocolFor(lake::Metadata& metadata, const std::optional<Protocol>& current);

// The protocol without deletion vectors. It protects the checkpoints before, which spare a reader
// the commits that have them.
Protocol WithoutDeletionVectors(Protocol protocol);

}  // namespace silt::delta
