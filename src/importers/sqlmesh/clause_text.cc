#include "importers/sqlmesh/clause_text.h"

#include <algorithm>

#include "base/strings.h"

namespace silt::importers::sqlmesh {

ClauseText::ClauseText(std::string_view text, const Place& start) {
  engine::TokenReader reader(text);
  size_t copied = 0;
  const auto up_to = [&](size_t end) {
    const size_t from = std::exchange(copied, end);
    return std::string(text.substr(from, end - from));
  };
  const auto here = [&] {
    return Place{start.file, start.line + engine::LineAt(text, reader.Peek().offset) - 1};
  };
  place_ = here();
  lead_ = up_to(reader.Peek().offset);
  name_ = reader.Next().Value();
  copied = reader.Previous().end();
  if (reader.Accept("(")) {
    opener_ = up_to(reader.Previous().end());
    while (!reader.Sees(")")) {
      Property property{.place = here(), .gap = up_to(reader.Peek().offset)};
      property.name = Lower(reader.Name());
      if (!reader.Accept("=")) {
        reader.Accept(":=");
      }
      property.label = up_to(reader.Peek().offset);
      reader.Until({","});
      property.value = up_to(reader.Previous().end());
      if (reader.Accept(",")) {
        property.before_comma = up_to(reader.Previous().offset);
        ++copied;
      }
      properties_.push_back(property);
    }
    last_gap_ = up_to(reader.Next().offset);
    ++copied;
  }
  reader.Accept(";");
  reader.ExpectEnd();
  tail_ = up_to(text.size());
}

std::string ClauseText::name() const {
  return Upper(name_);
}

ClauseText::Property* ClauseText::Find(std::string_view name) {
  const auto found = std::ranges::find_if(
      properties_, [&](const Property& each) { return each.name == name && !each.is_removed; });
  return found == properties_.end() ? nullptr : &*found;
}

std::optional<ClauseText::Property> ClauseText::Take(std::string_view name) {
  Property* property = Find(name);
  if (property == nullptr) {
    return std::nullopt;
  }
  property->is_removed = true;
  return *property;
}

void ClauseText::Add(const std::string& name, std::string value, const Place& place) {
  const std::string model = properties_.empty() ? "" : properties_.back().gap;
  std::string gap = model.find('\n') == std::string::npos ? (properties_.empty() ? "" : " ")
                                                          : model.substr(model.rfind('\n'));
  // A comment on the last property's line stays there.
  if (const size_t end = last_gap_.rfind('\n'); end != std::string::npos && end > 0) {
    gap = last_gap_.substr(0, end) + (gap.starts_with('\n') ? gap : "\n  ");
    last_gap_.erase(0, end);
  }
  properties_.push_back(
      {.name = name, .value = std::move(value), .place = place, .gap = gap, .label = name + " "});
}

std::string ClauseText::ToText() const {
  auto left = std::ranges::count(properties_, false, &Property::is_removed);
  const bool is_empty = left == 0;
  std::string body;
  // The comments before a removed property, which a line break must follow.
  std::string comments;
  const auto add_gap = [&](const std::string& gap) {
    body += comments + (comments.empty() || gap.starts_with('\n') ? "" : "\n") + gap;
    comments.clear();
  };
  for (const Property& property : properties_) {
    if (property.is_removed) {
      const std::string gap = property.gap.substr(0, property.gap.find_last_not_of(" \t\n") + 1);
      comments += (comments.empty() || gap.empty() || gap.starts_with('\n') ? "" : "\n") + gap;
      continue;
    }
    add_gap(property.gap);
    body += property.label + property.value + property.before_comma + (--left > 0 ? "," : "");
  }
  add_gap(last_gap_);
  return lead_ + name_ + (is_empty && Trim(body).empty() ? "" : opener_ + body + ")") + tail_;
}

}  // namespace silt::importers::sqlmesh
