#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "engine/sql/tokens.h"

namespace silt::project {

// A line of a project's file.
struct Place {
  std::string file;
  int line = 1;

  std::string ToString() const { return fmt::format("{}:{}", file, line); }
  [[noreturn]] void Fail(std::string_view message) const {
    throw UsageError("{}: {}", ToString(), message);
  }
};

// One "name value" of a MODEL header. Each reading of the value throws a UsageError with its place.
class Option {
 public:
  Option(std::string name, std::string value, Place place)
      : name_(std::move(name)), value_(std::move(value)), place_(std::move(place)) {}

  const std::string& name() const { return name_; }
  const std::string& value() const { return value_; }
  const Place& place() const { return place_; }

  // A string, or one word or number.
  std::string Text() const;
  bool Flag() const;
  int64_t PositiveInteger() const;
  // 0 or more.
  int64_t Count() const;
  int64_t Bytes() const;
  int64_t DurationMillis() const;
  // In lower case.
  std::string Choice(const std::vector<std::string>& choices) const;
  // One name, or several in parentheses.
  std::vector<std::string> Names() const;
  std::vector<std::string> DottedName() const;
  // One or several, each in quotes or as a dotted name.
  std::vector<std::string> Patterns() const;
  // The texts of one expression, or of several in brackets.
  std::vector<std::string> Expressions() const;
  // For other forms. `read` must take the whole value.
  void Read(const std::function<void(engine::TokenReader&)>& read) const;

 private:
  [[noreturn]] void FailExpecting(std::string_view expected) const;

  std::string name_;
  std::string value_;
  Place place_;
};

// MODEL, a source or a kind, with the options in its parentheses.
class Clause {
 public:
  Clause(std::string name, Place place) : name_(std::move(name)), place_(std::move(place)) {}
  // NAME or NAME (option value, ...). `start` is where the reader's text begins.
  static Clause Read(engine::TokenReader& reader, const Place& start);

  // In upper case.
  const std::string& name() const { return name_; }
  const Place& place() const { return place_; }

  const std::vector<Option>& options() const { return options_; }
  void Add(Option option) { options_.push_back(std::move(option)); }

  // Throws for an option that is not among these.
  void Allow(const std::vector<std::string>& names) const;
  // Throws for any of these, which have no effect in the circumstance, such as "on text files".
  void Refuse(const std::vector<std::string>& names, std::string_view circumstance) const;
  const Option* Find(std::string_view name) const;
  const Option& Require(std::string_view name, std::string_view example) const;
  bool Flag(std::string_view name, bool fallback) const;
  // The first of `choices` if the option is absent.
  std::string Choice(std::string_view name, const std::vector<std::string>& choices) const;

  // The entry under this clause's name. `what` is "source" or "kind".
  template <typename T>
  const T& Choose(std::string_view what, const std::map<std::string, T>& entries) const {
    if (!entries.contains(name_)) {
      const auto names = std::views::keys(entries);
      FailUnknown(what, {names.begin(), names.end()});
    }
    return entries.at(name_);
  }

  // The same for clauses that differ only in spacing, comments and the order of their options.
  std::string NormalForm(const std::vector<std::string>& left_out = {}) const;

 private:
  [[noreturn]] void FailUnknown(std::string_view what, const std::vector<std::string>& names) const;

  std::string name_;
  Place place_;
  std::vector<Option> options_;
};

}  // namespace silt::project
