#include "project/alert_target.h"

#include <charconv>

#include "base/strings.h"
#include "base/units.h"
#include "project/yaml.h"

namespace silt::project {
namespace {

// One value, or a list of them.
std::vector<Setting> SettingsOf(const YAML::Node& key, const YAML::Node& value) {
  if (!value.IsSequence()) {
    return {SettingOf(key, value)};
  }
  std::vector<Setting> settings;
  for (const YAML::Node& item : value) {
    settings.push_back(SettingOf(key, item));
  }
  return settings;
}

double ShareOf(const YAML::Node& key, const YAML::Node& value) {
  const std::string text = SettingOf(key, value).raw;
  const std::string_view digits(text.data(), text.size() - (text.ends_with('%') ? 1 : 0));
  double share = -1;
  const bool is_number = std::from_chars(digits.begin(), digits.end(), share).ptr == digits.end();
  share /= text.ends_with('%') ? 100 : 1;
  if (is_number && share >= 0 && share < 1) {
    return share;
  }
  FailAt(key, fmt::format("rejected_share is {}, and must be a share such as 5% or 0.05", text));
}

void TakeAlertSetting(AlertTarget& target, const YAML::Node& key, const YAML::Node& value) {
  const std::string& word = key.Scalar();
  if (word == "webhook") {
    target.webhook = SettingOf(key, value);
  } else if (word == "command") {
    target.command = SettingsOf(key, value);
    if (!value.IsSequence()) {
      FailAt(key, "command must be a list of a program and its arguments, as in [./page.sh, -v]");
    }
  } else if (word == "on") {
    const std::vector<std::string> known = {"failure",   "blocked",       "unreachable",  "stale",
                                            "zero_rows", "schema_change", "rejected_rows"};
    for (const Setting& condition : SettingsOf(key, value)) {
      if (std::ranges::count(known, condition.raw) == 0) {
        FailAt(key, fmt::format("there is no alert on {}. {}", condition.raw,
                                Suggest(condition.raw, known)));
      }
      target.conditions.insert(condition.raw);
    }
  } else if (word == "models") {
    for (const Setting& selector : SettingsOf(key, value)) {
      target.selectors.push_back(selector.raw);
    }
  } else if (word == "zero_rows_for") {
    target.zero_rows_ms = ParseDurationMillis(SettingOf(key, value).raw);
    if (target.zero_rows_ms <= 0) {
      FailAt(key, "zero_rows_for must be a span of time such as 6 hours");
    }
  } else if (word == "rejected_share") {
    target.rejected_share = ShareOf(key, value);
  } else {
    FailAt(key, fmt::format("an alert has no setting {}. {}", word,
                            Suggest(word, {"webhook", "command", "on", "models", "zero_rows_for",
                                           "rejected_share"})));
  }
}

AlertTarget TargetOf(const YAML::Node& entry) {
  AlertTarget target{.line = entry.Mark().line + 1};
  ForEachEntry(entry, "an alert", std::bind_front(TakeAlertSetting, std::ref(target)));
  if (target.webhook.raw.empty() == target.command.empty()) {
    FailAt(entry, "an alert needs either a webhook or a command");
  }
  const bool takes_all = target.conditions.empty();
  if (takes_all) {
    target.conditions = {"failure", "blocked", "unreachable", "stale", "schema_change"};
  }
  for (const auto& [condition, setting, is_set] :
       {std::tuple("zero_rows", "zero_rows_for", target.zero_rows_ms.has_value()),
        {"rejected_rows", "rejected_share", target.rejected_share.has_value()}}) {
    if (takes_all && is_set) {
      target.conditions.insert(condition);
    } else if (target.conditions.contains(condition) != is_set) {
      FailAt(entry, fmt::format("an alert has {} among `on` only together with {}. Give both, or "
                                "neither.",
                                condition, setting));
    }
  }
  return target;
}

}  // namespace

std::vector<AlertTarget> ReadAlertTargets(const YAML::Node& list) {
  if (!list.IsNull() && !list.IsSequence()) {
    FailAt(list, "alerts must be a list of entries such as `- webhook: ${SLACK_URL}`");
  }
  std::vector<AlertTarget> targets;
  for (const YAML::Node& entry : list) {
    targets.push_back(TargetOf(entry));
  }
  return targets;
}

}  // namespace silt::project
