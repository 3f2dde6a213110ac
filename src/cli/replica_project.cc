#include "cli/replica_project.h"

#include <unistd.h>

#include "base/strings.h"
#include "cli/commands.h"
#include "engine/sql/quote.h"

namespace silt::cli {
namespace {

// The variable of the environment that has this value, if its name has that word.
std::optional<std::string> FindVariable(const std::string& value, std::string_view word) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    if (text == fmt::format("{}={}", name, value) && Lower(name).find(word) != std::string::npos) {
      return std::string(name);
    }
  }
  return std::nullopt;
}

// The connection as YAML, which names a variable for each secret.
std::string ConnectionText(const std::string& url, const project::Address& address,
                           std::vector<std::string>& variables) {
  if (address.scheme == "sqlite") {
    return " " + ToText("sqlite:" + AbsolutePath(address.Part("database")));
  }
  if (const auto variable = FindVariable(url, "")) {
    return " ${" + *variable + "}";
  }
  std::string text = "\n    type: " + address.scheme;
  for (const auto& [key, value] : address.parts) {
    std::string setting = value;
    if (project::IsSecret(key)) {
      const auto known = FindVariable(value, "pass");
      setting = "${" + (known ? *known : variables.emplace_back("SOURCE_" + Upper(key))) + "}";
    }
    text += fmt::format("\n    {}: {}", key, ToText(setting));
  }
  return text;
}

}  // namespace

ReplicaProject ReplicaProject::For(const std::string& url) {
  const std::string here = AbsolutePath(".");
  const project::Address address = project::Connection{"source", {{"url", {url}}}, here}.Resolve();
  ReplicaProject made{.readiness = sources::databases::InspectDatabase(address, here)};
  std::vector<std::string> patterns;
  std::ranges::transform(made.readiness.patterns, std::back_inserter(patterns), engine::QuoteText);
  made.files["silt.yaml"] = fmt::format("warehouse: warehouse\nconnections:\n  source:{}\n",
                                        ConnectionText(url, address, made.variables));
  made.files["models/replica.sql"] = fmt::format(
      "-- Each table becomes a model. exclude_tables and exclude_columns leave some out.\n"
      "MODEL (\n  name '{}',\n  source {} (connection source, tables ({})),\n  kind REPLICA\n);\n",
      patterns.size() > 1 ? "bronze.{schema}_{table}" : "bronze.{table}", made.readiness.source,
      Join(patterns, ", "));
  return made;
}

}  // namespace silt::cli
