#include "kinds/kind.h"

#include <map>

namespace silt::kinds {

std::unique_ptr<Kind> MakeKind(const project::Clause& clause) {
  static const std::map<std::string, std::unique_ptr<Kind> (*)(const project::Clause&)> kKinds = {
      {"APPEND", MakeAppend},
      {"FULL", MakeFull},
      {"INCREMENTAL_BY_UNIQUE_KEY", MakeUniqueKey},
      {"VIEW", MakeView},
  };
  return clause.Choose("kind", kKinds)(clause);
}

}  // namespace silt::kinds
