#include <filesystem>

#include "cli/commands.h"
#include "python/channel.h"

namespace silt::cli {

// The importers build on dbt and SQLMesh, and so are Python: see python/silt/importers/.
ExitCode Import(const ImportOptions& options, const CommonOptions& common) {
  const Json request = {{"tool", options.tool},
                        {"folder", options.folder},
                        {"destination", AbsolutePath(common.project.value_or("."))},
                        {"dialect", OrNull(options.dialect)},
                        {"copies_sources", options.copies_sources},
                        {"json", common.json},
                        {"has_chosen_python", options.python.has_value()},
                        {"program", std::filesystem::read_symlink("/proc/self/exe").string()}};
  const std::string interpreter = options.python.value_or(python::Interpreter({}, ""));
  const std::error_code cause = python::Become(interpreter, "silt.importers.main", ToText(request));
  throw UsageError(
      "cannot start {}, which silt import needs: {}. Name Python 3.10 or later with --python.",
      interpreter, cause.message());
}

}  // namespace silt::cli
