#include "table/drop_vectors.h"

#include "lake/properties.h"
#include "table/optimize.h"

namespace silt::table {

bool DropDeletionVectors(engine::Session& session, const lake::TablePtr& table) {
  const lake::Properties parameters = {{"featureName", "deletionVectors"}};
  Change rewrite(session, table);
  if (!rewrite.base() || !rewrite.transaction().supports_deletion_vectors()) {
    return false;
  }
  CheckAllowsUpkeep(rewrite.transaction());
  lake::Metadata metadata = rewrite.metadata();
  metadata.configuration[lake::property::kDeletionVectors] = "false";
  rewrite.SetMetadata(std::move(metadata));
  for (const schema::DataFile& file : rewrite.base()->files()) {
    if (file.deletion_vector) {
      rewrite.Rearrange({file}, {});
    }
  }
  // A concurrent writer may give another file a deletion vector.
  session.warehouse().RecordRead(*table, lake::AnyFile);
  const lake::SnapshotPtr rewritten =
      rewrite.empty() ? rewrite.base() : rewrite.CommitWithoutUpkeep({"REORG", parameters});
  // From a checkpoint on, a reader meets no commit that has a deletion vector.
  session.warehouse().Pin(rewritten->ForceCheckpoint(true));

  Change drop(session, table);
  drop.transaction().DropDeletionVectors();
  session.warehouse().RecordRead(*table, lake::AnyFile);
  session.warehouse().Pin(
      drop.CommitWithoutUpkeep({"DROP FEATURE", parameters})->ForceCheckpoint(true));
  return true;
}

}  // namespace silt::table
