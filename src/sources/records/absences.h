#pragma once

#include <map>
#include <string>
#include <vector>

#include "sources/records/row_builder.h"

namespace silt::sources::records {

// Which of the watched columns the records of each file or partition lack.
class Absences {
 public:
  // After each record. The builder's shape must not change between the calls.
  void Note(RowBuilder& builder);
  void Merge(const Absences& other);
  std::vector<Absence> List() const;

 private:
  struct Sightings {
    bool is_named = false;
    std::string first_lack;
  };

  void Watch(const Column& parent, std::vector<std::string> path, const Options& options);

  std::optional<size_t> part_;
  std::vector<std::pair<const Column*, Sightings*>> watched_;
  std::map<std::pair<size_t, std::vector<std::string>>, Sightings> by_part_;
};

}  // namespace silt::sources::records
