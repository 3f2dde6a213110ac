#include "sources/kafka/options.h"

#include <fnmatch.h>

#include "base/clock.h"
#include "base/strings.h"

namespace silt::sources::kafka {
namespace {

bool IsTopicPattern(const std::string& name) {
  return name.find('*') != std::string::npos;
}

std::vector<std::string> ReadTopicNames(const project::Option& option) {
  const std::vector<std::string> names = option.Patterns();
  const auto is_valid = [](const std::string& name) {
    return !name.empty() && std::ranges::all_of(name, [](char c) {
      return IsLetter(c) || IsDigit(c) || c == '.' || c == '_' || c == '-' || c == '*';
    });
  };
  if (names.empty() || !std::ranges::all_of(names, is_valid)) {
    option.place().Fail(option.name() +
                        " must be names of topics, in which * stands for any text, such as "
                        "('orders', 'eu.*'). It takes no regular expression.");
  }
  return names;
}

// Gives nothing unless it has offsets by partition.
std::optional<Offsets> ReadOffsets(const Json& given) {
  if (!given.is_object()) {
    return std::nullopt;
  }
  Offsets offsets;
  for (const auto& [key, offset] : given.items()) {
    const int64_t partition = ParseInteger(key).value_or(-1);
    if (partition < 0 || partition > INT32_MAX || !offset.is_number_integer() || offset < -2 ||
        (offset.is_number_unsigned() && offset.get<uint64_t>() > INT64_MAX)) {
      return std::nullopt;
    }
    offsets[partition] = offset.get<int64_t>();
  }
  return offsets;
}

Start ReadStart(const project::Option& option, const Selection& topics) {
  const std::string text = option.Text();
  if (ContainsIgnoreCase({"earliest", "latest"}, text)) {
    return {.is_latest = EqualsIgnoreCase(text, "latest")};
  }
  if (const auto time = ParseIsoTime(text)) {
    return {.time_ms = FloorDivide(time->micros, 1000)};
  }
  Json given = Json::parse(text, nullptr, false);
  if (topics.is_single()) {
    const std::string& topic = topics.included[0];
    const bool is_by_topic = given.is_object() && given.value(topic, Json()).is_object();
    given = Json::object({{topic, is_by_topic ? given[topic] : given}});
  }
  Start start;
  bool is_valid = given.is_object();
  for (auto entry = given.begin(); is_valid && entry != given.end(); ++entry) {
    const auto offsets = ReadOffsets(*entry);
    is_valid = offsets && topics.Has(entry.key());
    if (is_valid && !offsets->empty()) {
      start.offsets[entry.key()] = *offsets;
    }
  }
  if (!is_valid) {
    option.place().Fail(fmt::format(
        "starting_offsets must be earliest, latest, a time such as '2024-01-15 10:00:00', or "
        "offsets by {}",
        topics.is_single() ? R"(partition such as '{"0": 23, "1": 5}')"
                           : R"(topic and partition such as '{"orders": {"0": 23, "1": 5}}')"));
  }
  return start;
}

}  // namespace

bool Selection::Has(const std::string& topic) const {
  const auto matches = [&](const std::string& name) {
    return fnmatch(name.c_str(), topic.c_str(), 0) == 0;
  };
  const auto includes = [&](const std::string& name) {
    return matches(name) && (name.starts_with('_') || !topic.starts_with('_'));
  };
  return std::ranges::any_of(included, includes) && std::ranges::none_of(excluded, matches);
}

bool Selection::has_patterns() const {
  return std::ranges::any_of(included, IsTopicPattern);
}

std::string Selection::ToString() const {
  return Join(included, ", ");
}

Options Options::Read(const project::Clause& clause, const Consumer& consumer) {
  Options options;
  options.key_format = messages::ReadFormat(clause, "key_format");
  options.includes_headers = clause.Flag("include_headers", false);
  options.ReadForMessages(
      clause, consumer,
      {"topic", "exclude_topics", "starting_offsets", "group_id", "key_format", "include_headers"});
  using schema::TypeId;
  options.metadata_fields = {{"topic", {TypeId::kString}},
                             {"partition", {TypeId::kInteger}},
                             {"offset", {TypeId::kLong}},
                             {"key", {TypeId::kString}},
                             {"timestamp", {TypeId::kTimestamp}}};
  options.topics.included = ReadTopicNames(clause.Require("topic", "'orders'"));
  if (!options.topics.has_patterns()) {
    clause.Refuse({"exclude_topics"}, "unless topic has a pattern");
  } else if (const project::Option* excluded = clause.Find("exclude_topics")) {
    options.topics.excluded = ReadTopicNames(*excluded);
  }
  const project::Option* group = clause.Find("group_id");
  options.group = group != nullptr ? group->Text() : "silt." + consumer.model;
  if (const project::Option* start = clause.Find("starting_offsets")) {
    options.start = ReadStart(*start, options.topics);
  }
  return options;
}

}  // namespace silt::sources::kafka
