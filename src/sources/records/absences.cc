#include "sources/records/absences.h"

#include "base/strings.h"

namespace silt::sources::records {

void Absences::Watch(const Column& parent, std::vector<std::string> path, const Options& options) {
  path.emplace_back();
  for (const Column& column : parent.children) {
    path.back() = Lower(column.name);
    if (options.watched.contains(path.back())) {
      watched_.emplace_back(&column, &by_part_[{*part_, path}]);
    }
    if (column.type.id == schema::TypeId::kStruct) {
      Watch(column, path, options);
    }
  }
}

void Absences::Note(RowBuilder& builder) {
  if (std::exchange(part_, builder.part()) != builder.part()) {
    watched_.clear();
    Watch(builder.shape().root(), {}, builder.shape().options());
  }
  for (const auto& [column, sightings] : watched_) {
    if (column->last_record >= builder.record_object() || column->last_header == part_) {
      sightings->is_named = true;
    } else if (sightings->first_lack.empty()) {
      sightings->first_lack = builder.Place();
    }
  }
}

void Absences::Merge(const Absences& other) {
  for (const auto& [key, theirs] : other.by_part_) {
    Sightings& ours = by_part_[key];
    ours.is_named = ours.is_named || theirs.is_named;
    ours.first_lack = ours.first_lack.empty() ? theirs.first_lack : ours.first_lack;
  }
}

std::vector<Absence> Absences::List() const {
  std::vector<Absence> absences;
  for (const auto& [key, sightings] : by_part_) {
    if (!sightings.first_lack.empty()) {
      absences.push_back({key.second, sightings.first_lack, !sightings.is_named});
    }
  }
  return absences;
}

}  // namespace silt::sources::records
