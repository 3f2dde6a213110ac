#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/index/shape.h"
#include "engine/index/tree.h"

namespace silt::engine {

class Warehouse;

// What a segment says of itself.
struct SegmentLabel {
  struct File {
    std::string id;  // See FileIdOf.
    std::string name;
    int64_t rows = 0;
  };
  struct Value {
    std::string id;  // See IndexValue::IdIn.
    IndexValue value;
    schema::DataType type;
  };

  // Of the keys' hash. It is random, so that nobody can prepare keys that collide.
  int64_t seed = 0;
  std::vector<File> files;
  std::vector<Value> values;

  Json ToJson() const;
  static SegmentLabel FromJson(const Json& json);
  schema::Schema ValueColumns() const;
};

// One file of an index. It has an entry for each row of some data files, deleted or not, so it is
// right for every version of the table that has any of those files.
struct Segment {
  // Throws IndexFault or storage::StorageError.
  Segment(storage::Storage& storage, std::string location);

  std::string path;
  Tree tree;
  SegmentLabel label;
};
using Segments = std::vector<std::shared_ptr<const Segment>>;

// Where the table's indexes lie. One outside the warehouse is not written to for being read.
std::string IndexFolder(const Warehouse& warehouse, const lake::Table& table, bool is_written);
std::string NewSegmentPath(const std::string& folder, const std::string& key_id);
// Those that can be read, and whose names begin with `key_id`. `damaged` gets the paths of those
// that never will be.
Segments OpenSegments(storage::Storage& storage, const std::string& folder,
                      const std::string& key_id, std::vector<std::string>* damaged = nullptr);

}  // namespace silt::engine
