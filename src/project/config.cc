#include "project/config.h"

#include <cstdlib>

#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/tokens.h"
#include "project/yaml.h"
#include "storage/path.h"

namespace silt::project {
namespace {

Connection ConnectionOf(const YAML::Node& name, const YAML::Node& value) {
  Connection connection{name.Scalar()};
  if (!value.IsMap()) {
    connection.settings["url"] = SettingOf(name, value);
    return connection;
  }
  ForEachEntry(value, connection.name, [&](const YAML::Node& key, const YAML::Node& part) {
    connection.settings[key.Scalar()] = SettingOf(key, part);
  });
  return connection;
}

void TakeSpark(SparkSettings& spark, const YAML::Node& key, const YAML::Node& value) {
  const std::string& word = key.Scalar();
  if (word == "master" || word == "connect") {
    spark.master = spark.connect = {};
    (word == "master" ? spark.master : spark.connect) = SettingOf(key, value);
  } else if (word == "python") {
    spark.python = SettingOf(key, value);
  } else if (word == "conf") {
    ForEachEntry(value, word, [&](const YAML::Node& name, const YAML::Node& setting) {
      spark.conf[name.Scalar()] = SettingOf(name, setting);
    });
  } else {
    FailAt(key, fmt::format("spark has no setting {}. {}", word,
                            Suggest(word, {"master", "connect", "python", "conf"})));
  }
}

struct Settings {
  Setting name;
  Setting warehouse{.raw = "warehouse"};
  Setting branches;
  Setting branch_retention{.raw = "7 days"};
  Setting deletion_vectors{.raw = "true"};
  std::map<std::string, Setting> variables;
  Connections connections;
  SparkSettings spark;
  Setting python;
  Setting metrics_file;
  std::vector<AlertTarget> alerts;
  Setting iceberg;
  Catalogs catalogs;

  void Take(const YAML::Node& key, const YAML::Node& value) {
    const std::string& word = key.Scalar();
    if (word == "name") {
      name = SettingOf(key, value);
    } else if (word == "warehouse") {
      warehouse = SettingOf(key, value);
    } else if (word == "deletion_vectors") {
      deletion_vectors = SettingOf(key, value);
    } else if (word == "iceberg") {
      iceberg = SettingOf(key, value);
    } else if (word == "catalogs") {
      ForEachEntry(value, word, [&](const YAML::Node& catalog, const YAML::Node& parts) {
        catalogs[Lower(catalog.Scalar())] = CatalogSettings::Read(catalog, parts);
      });
    } else if (word == "branches") {
      branches = SettingOf(key, value);
    } else if (word == "branch_retention") {
      branch_retention = SettingOf(key, value);
    } else if (word == "python") {
      python = SettingOf(key, value);
    } else if (word == "metrics_file") {
      metrics_file = SettingOf(key, value);
    } else if (word == "alerts") {
      alerts = ReadAlertTargets(value);
    } else if (word == "variables") {
      ForEachEntry(value, word, [&](const YAML::Node& variable, const YAML::Node& setting) {
        variables[Lower(variable.Scalar())] = SettingOf(variable, setting);
      });
    } else if (word == "connections") {
      ForEachEntry(value, word, [&](const YAML::Node& connection, const YAML::Node& parts) {
        connections[Lower(connection.Scalar())] = ConnectionOf(connection, parts);
      });
    } else if (word == "spark") {
      ForEachEntry(value, word, std::bind_front(TakeSpark, std::ref(spark)));
      if (value.IsMap() && value["master"] && value["connect"]) {
        FailAt(key, "spark has both master and connect. Keep one.");
      }
    } else {
      FailAt(key, fmt::format("there is no setting {}. {}", word,
                              Suggest(word, {"name", "warehouse", "variables", "connections",
                                             "deletion_vectors", "spark", "python", "alerts",
                                             "metrics_file", "branches", "branch_retention",
                                             "iceberg", "catalogs", "environments"})));
    }
  }
};

// YAML would take these for parts of a key or a value, or fail without naming them.
void CheckTyping(std::string_view text) {
  // YAML reads UTF-16 by itself.
  if (text.find('\0') != std::string_view::npos) {
    return;
  }
  text.remove_prefix(text.starts_with("\uFEFF") ? 3 : 0);
  int number = 0;
  for (const std::string& line : Split(text, '\n')) {
    const auto refuse_if = [&, place = ++number](bool holds, std::string_view fault) {
      if (holds) {
        throw UsageError("{}:{}: {}", kConfigName, place, fault);
      }
    };
    const std::string_view content = Trim(line);
    if (content.empty() || content.starts_with('#')) {
      continue;
    }
    refuse_if(line[line.find_first_not_of(' ')] == '\t',
              "this line is indented with a tab, which YAML does not allow. Use spaces.");
    // The start of the line, and of each value.
    for (size_t at = 0; at < content.size() && !content.substr(at).starts_with(" #"); ++at) {
      const std::string_view before = Trim(content.substr(0, at));
      const bool starts_value = before.empty() || before == "-" ||
                                std::string_view(":[{,").find(before.back()) != std::string::npos;
      if (content[at] == '\'' || content[at] == '"') {
        at = std::min(content.find(content[at], at + 1), content.size());
      } else if (starts_value) {
        refuse_if(engine::UnusualSpaceLength(content.substr(at)) > 0,
                  "here is a no-break space, or another unusual one, as pasting from a web page "
                  "leaves. Type plain spaces.");
        refuse_if(engine::StartsWithTypographicQuote(content.substr(at)),
                  "here is a typographic quote, as word processors make. Type ' or \" instead.");
      }
    }
  }
}

Settings ReadSettings(const YAML::Node& root, const std::optional<std::string>& environment) {
  Settings settings;
  YAML::Node environments;
  ForEachEntry(root, kConfigName, [&](const YAML::Node& key, const YAML::Node& value) {
    if (key.Scalar() == "environments") {
      environments = value;
    } else {
      settings.Take(key, value);
    }
  });
  std::vector<std::string> names;
  ForEachEntry(environments, "environments",
               [&](const YAML::Node& name, const YAML::Node& overrides) {
                 // The others are read too, so that a mistake in one shows before it is deployed.
                 Settings unused;
                 Settings& target = name.Scalar() == environment ? settings : unused;
                 ForEachEntry(overrides, name.Scalar(), std::bind_front(&Settings::Take, &target));
                 names.push_back(name.Scalar());
               });
  if (environment && std::ranges::count(names, *environment) == 0) {
    throw UsageError("{} has no environment {}. {}", kConfigName, *environment,
                     Suggest(*environment, names));
  }
  return settings;
}

}  // namespace

std::string Setting::Resolve() const {
  std::string text;
  std::string_view rest = raw;
  for (size_t open = rest.find("${"); open != std::string_view::npos; open = rest.find("${")) {
    const size_t close = rest.find('}', open);
    if (close == std::string_view::npos) {
      throw UsageError("{}:{}: this ${{ is never closed", kConfigName, line);
    }
    const std::string name(rest.substr(open + 2, close - open - 2));
    const char* value = std::getenv(name.c_str());
    if (value == nullptr) {
      throw UsageError("{}:{}: the environment variable {} is not set. Export it first.",
                       kConfigName, line, name);
    }
    text.append(rest.substr(0, open)).append(value);
    rest.remove_prefix(close + 1);
  }
  return text.append(rest);
}

std::string ResolveVariable(const std::string& name, const Setting& setting) {
  // To hide every short word would garble the messages.
  constexpr size_t kShortestUnnamedSecret = 8;
  constexpr size_t kShortestSecret = 3;
  const std::string value = setting.Resolve();
  const bool is_from_environment = value != setting.raw;
  const std::string names = Lower(is_from_environment ? name + " " + setting.raw : name);
  const auto is_named = [&](std::initializer_list<const char*> words) {
    return std::ranges::any_of(
        words, [&](const char* word) { return names.find(word) != std::string::npos; });
  };
  const bool sounds_secret =
      is_named({"secret", "token", "passw", "pwd", "salt", "pepper", "credential", "api_key"}) ||
      (is_from_environment && is_named({"key", "pass"}));
  if (value.size() >= (sounds_secret ? kShortestSecret : kShortestUnnamedSecret) &&
      (sounds_secret || is_from_environment)) {
    KeepSecret(value, fmt::format("@{{{}}}", name));
  }
  return value;
}

std::string Config::DefaultBranches(const std::string& warehouse) {
  return storage::JoinPath(warehouse, "_silt/branches");
}

std::optional<Config> Config::Load(storage::Storage& storage, const std::string& folder,
                                   const std::optional<std::string>& environment,
                                   const std::optional<std::string>& warehouse) {
  const auto text = storage.ReadIfPresent(storage::JoinPath(folder, kConfigName));
  return text ? std::optional(Parse(*text, folder, environment, warehouse)) : std::nullopt;
}

Config Config::Parse(const std::string& text, const std::string& folder,
                     const std::optional<std::string>& environment,
                     const std::optional<std::string>& warehouse) {
  Settings settings;
  try {
    CheckTyping(text);
    settings = ReadSettings(YAML::Load(text), environment);
  } catch (const YAML::Exception& error) {
    throw UsageError("{}:{}: this is not valid YAML: {}", kConfigName, error.mark.line + 1,
                     error.msg);
  }
  const std::string vectors = settings.deletion_vectors.Resolve();
  if (!ContainsIgnoreCase({"true", "false"}, vectors)) {
    throw UsageError("{}:{}: deletion_vectors is {}, and must be true or false", kConfigName,
                     settings.deletion_vectors.line, vectors);
  }
  const std::string iceberg = Lower(settings.iceberg.Resolve());
  if (!ContainsIgnoreCase({"", "true", "false", "v2", "v3"}, iceberg)) {
    throw UsageError("{}:{}: iceberg is {}, and must be true, false, v2 or v3", kConfigName,
                     settings.iceberg.line, iceberg);
  }
  for (auto& [name, connection] : settings.connections) {
    connection.folder = folder;
  }
  if (settings.spark.python.raw.empty()) {
    settings.spark.python = settings.python;
  }
  const auto retention_ms = ParseDurationMillis(settings.branch_retention.Resolve());
  if (!(retention_ms > 0)) {
    throw UsageError("{}:{}: branch_retention must be a time such as '7 days'", kConfigName,
                     settings.branch_retention.line);
  }
  const std::string root =
      warehouse ? *warehouse : storage::Resolve(folder, settings.warehouse.Resolve());
  return Config{.folder = folder,
                .name = settings.name.Resolve(),
                .warehouse = root,
                .branches = warehouse || settings.branches.raw.empty()
                                ? DefaultBranches(root)
                                : storage::Resolve(folder, settings.branches.Resolve()),
                .branch_retention_ms = *retention_ms,
                .deletion_vectors = EqualsIgnoreCase(vectors, "true"),
                .variables = std::move(settings.variables),
                .connections = std::move(settings.connections),
                .spark = std::move(settings.spark),
                .python = std::move(settings.python),
                .metrics_file = std::move(settings.metrics_file),
                .alerts = std::move(settings.alerts),
                .iceberg = iceberg,
                .catalogs = std::move(settings.catalogs)};
}

}  // namespace silt::project
