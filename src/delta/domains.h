#pragma once

#include "delta/actions.h"
#include "schema/column_mapping.h"

// The features that keep their state in domain metadata: clustering and row tracking.
namespace silt::delta {

inline constexpr const char* kClusteringDomain = "delta.clustering";
inline constexpr const char* kRowTrackingDomain = "delta.rowTracking";

// Between the clustering columns of the metadata and their domain, which has physical names.
std::vector<std::vector<std::string>> ClusteringColumnsIn(const DomainMetadata& domain,
                                                          const schema::Schema& schema,
                                                          schema::ColumnMapping mapping);
// Throws if the table cannot be clustered so.
DomainMetadata ClusteringDomainOf(const lake::Metadata& metadata, schema::ColumnMapping mapping);

// The highest row id that has been given out, or -1. The domain may be null.
int64_t HighestRowId(const DomainMetadata* domain);
DomainMetadata RowTrackingDomainOf(int64_t highest_row_id);
// Names the columns in which files keep the ids and versions of copied rows, if the table needs
// them.
void NameRowTrackingColumns(lake::Metadata& metadata);
// Gives row ids to the added files that have none, and moves `highest_row_id` on. `version` becomes
// that of the rows in all files but those that come back.
void AssignRowIds(Actions& actions, int64_t version, bool is_restore, int64_t& highest_row_id);

}  // namespace silt::delta
