#include "engine/index/segment.h"

#include "base/ids.h"
#include "base/parallel.h"
#include "engine/warehouse.h"
#include "storage/path.h"

namespace silt::engine {
namespace {

constexpr const char* kIndexesFolder = "_silt/indexes";
constexpr const char* kSegmentEnding = ".index";

}  // namespace

Json SegmentLabel::ToJson() const {
  Json json = {{"seed", seed}, {"files", Json::array()}, {"values", Json::array()}};
  for (const File& file : files) {
    json["files"].push_back({file.id, file.name, file.rows});
  }
  for (const auto& [id, value, type] : values) {
    json["values"].push_back({id, value.columns, value.is_digest, schema::PrimitiveName(type)});
  }
  return json;
}

SegmentLabel SegmentLabel::FromJson(const Json& json) {
  SegmentLabel label{.seed = json.at("seed")};
  for (const Json& file : json.at("files")) {
    label.files.push_back({file.at(0), file.at(1), file.at(2)});
  }
  for (const Json& value : json.at("values")) {
    const auto type = schema::ParsePrimitive(value.at(3).get<std::string>());
    if (!type) {
      throw IndexFault("it holds a type that is not known");
    }
    label.values.push_back({value.at(0), {value.at(1), value.at(2)}, *type});
  }
  return label;
}

schema::Schema SegmentLabel::ValueColumns() const {
  schema::Schema columns;
  for (const Value& value : values) {
    columns.push_back({value.id, value.type});
  }
  return columns;
}

Segment::Segment(storage::Storage& storage, std::string location) try
    : path(std::move(location)),
      tree(storage.Open(path)),
      label(SegmentLabel::FromJson(tree.label())) {
} catch (const Json::exception& error) {
  throw IndexFault("its footer is malformed: {}", error.what());
}

std::string IndexFolder(const Warehouse& warehouse, const lake::Table& table, bool is_written) {
  if (is_written || storage::Relative(warehouse.root(), table.root()) != table.root()) {
    return storage::JoinPath(table.root(), kIndexesFolder);
  }
  return storage::JoinPath(storage::JoinPath(warehouse.root(), kIndexesFolder),
                           HashBytes(table.root()).Hex());
}

std::string NewSegmentPath(const std::string& folder, const std::string& key_id) {
  return storage::JoinPath(folder, key_id + "-" + NewId() + kSegmentEnding);
}

Segments OpenSegments(storage::Storage& storage, const std::string& folder,
                      const std::string& key_id, std::vector<std::string>* damaged) {
  std::vector<std::string> names;
  try {
    names = storage.List(folder, "");
  } catch (const storage::StorageError&) {
    return {};
  }
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with(key_id) || !name.ends_with(kSegmentEnding);
  });
  Segments segments(names.size());
  std::mutex mutex;
  const auto open = [&](size_t i) {
    const std::string path = storage::JoinPath(folder, names[i]);
    try {
      segments[i] = std::make_shared<Segment>(storage, path);
    } catch (const IndexFault&) {
      if (const std::scoped_lock lock(mutex); damaged != nullptr) {
        damaged->push_back(path);
      }
    } catch (const storage::StorageError&) {
      return;  // Another run may have just replaced it.
    }
  };
  ForEachAtOnce(names.size(), open, storage::IsUrl(folder) ? 16 : 1);
  std::erase(segments, nullptr);
  return segments;
}

}  // namespace silt::engine
