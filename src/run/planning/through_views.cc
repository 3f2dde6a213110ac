#include "run/planning/through_views.h"

#include <map>

#include "base/hash.h"

namespace silt::run {

std::string ThroughViews(
    const Pipeline& pipeline, const Step& step,
    const std::function<std::string(const Step&)>& part_of,
    const std::function<engine::TableName(const engine::TableName&)>& resolve) {
  // A view's text doubles with each one below that is read twice, so a long one gives its digest.
  constexpr size_t kMostViewBytes = 1 << 18;
  std::map<const Step*, std::string> known;
  const std::function<std::string(const Step&)> text_of = [&](const Step& reader) {
    std::string text = part_of(reader);
    for (const engine::TableUse& input : reader.model.facts.tables) {
      const Step* view = pipeline.Find(resolve(input.name));
      if (view == nullptr || !view->is_view()) {
        continue;
      }
      const auto [entry, is_new] = known.try_emplace(view);
      if (is_new) {
        const std::string below = text_of(*view);
        entry->second = below.size() > kMostViewBytes ? HashBytes(below).Hex() : below;
      }
      text += entry->second;
    }
    return text;
  };
  return text_of(step);
}

}  // namespace silt::run
