#include "table/drop.h"

#include "base/ids.h"
#include "storage/path.h"

namespace silt::table {

void DropTable(engine::Engine& engine, const engine::TableName& name) {
  const std::string root = engine.warehouse().LogOf(name).root();
  if (storage::Relative(engine.warehouse().root(), root) == root) {
    throw Error(
        "{} lies outside the warehouse, and silt deletes no such table. If you mean it, "
        "delete the folder.",
        root);
  }
  // Moved aside first, so that a crash leaves no half of a table.
  const std::string trash = storage::JoinPath(storage::ParentOf(root), ".dropped-" + NewId());
  engine.storage().MoveIfAbsent(root, trash);
  engine.storage().Remove(trash);
}

}  // namespace silt::table
