#include "base/nested_json_writer.h"

#include "base/json.h"

namespace silt {

void NestedJsonWriter::Add(const std::vector<std::string>& path, std::string_view json) {
  size_t shared = 0;
  while (shared < open_.size() && shared + 1 < path.size() && open_[shared] == path[shared]) {
    ++shared;
  }
  const char* separator = text_.empty() ? "" : ",";
  text_.append(open_.size() - shared, '}').append(separator);
  open_.assign(path.begin(), path.end() - 1);
  for (size_t i = shared; i < open_.size(); ++i) {
    text_.append(ToText(open_[i])).append(":{");
  }
  text_.append(ToText(path.back())).append(":").append(json);
}

std::string NestedJsonWriter::Finish() const {
  return "{" + text_ + std::string(open_.size() + 1, '}');
}

}  // namespace silt
