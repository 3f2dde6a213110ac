#include "sources/source.h"

#include <map>

namespace silt::sources {

std::unique_ptr<Source> MakeSource(const project::Clause& clause, const Consumer& consumer) {
  using Maker = std::unique_ptr<Source> (*)(const project::Clause&, const Consumer&);
  static const std::map<std::string, Maker> kSources = {
      {"CHANGES", MakeChanges},
      {"FILES", MakeFiles},
      {"STREAM", MakeStream},
  };
  return clause.Choose("source", kSources)(clause, consumer);
}

}  // namespace silt::sources
