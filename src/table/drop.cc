#include "table/drop.h"

#include "base/ids.h"
#include "base/parallel.h"
#include "storage/path.h"

namespace silt::table {
namespace {

// The log goes first, so that a crash leaves no older version without its files. But its newest
// commit goes last, so that there is still a table to drop.
void DropObjects(const delta::Log& log) {
  const std::string last =
      log.PathOf(delta::CommitName(log.ListTail().LatestVersion().value_or(0)));
  for (const std::string& folder : {log.PathOf(""), log.root()}) {
    std::vector<std::string> paths;
    log.storage().Walk(folder,
                       {.wants = [](std::string_view /*path*/, bool /*is_folder*/) { return true; },
                        .visit =
                            [&](std::string_view path, const storage::FileInfo& /*info*/) {
                              paths.push_back(storage::JoinPath(folder, path));
                            }});
    std::erase(paths, last);
    ForEachAtOnce(paths.size(), [&](size_t i) { log.storage().Remove(paths[i]); });
  }
  log.storage().RemoveFolder(log.root());
}

}  // namespace

void DropTable(engine::Engine& engine, const engine::TableName& name) {
  const delta::Log log = engine.warehouse().LogOf(name);
  const std::string& root = log.root();
  if (storage::Relative(engine.warehouse().root(), root) == root) {
    throw Error(
        "{} lies outside the warehouse, and silt deletes no such table. If you mean it, "
        "delete the folder.",
        root);
  }
  if (storage::IsUrl(root)) {
    DropObjects(log);
    return;
  }
  // Moved aside first, so that a crash leaves no half of a table.
  const std::string trash = storage::JoinPath(storage::ParentOf(root), ".dropped-" + NewId());
  engine.storage().MoveIfAbsent(root, trash);
  engine.storage().RemoveFolder(trash);
}

}  // namespace silt::table
