#include <algorithm>

#include "base/strings.h"
#include "sources/records/spelling.h"

namespace silt::sources::records {
namespace {

// The decimal mark of a value that can be read in only one way, such as 20,25 or 1.234,5.
std::optional<char> PlainMark(std::string_view value) {
  value.remove_prefix(value.starts_with('-') ? 1 : 0);
  const size_t last = value.find_last_of(".,");
  if (last == std::string_view::npos || last == 0 || last + 1 == value.size() ||
      value.find_first_not_of("0123456789.,") != std::string_view::npos ||
      value.find(value[last]) != last) {
    return std::nullopt;
  }
  const bool could_group = value.size() - last == 4 && last <= 3 && value[0] != '0';
  return could_group ? std::nullopt : std::optional(value[last]);
}

// The order of a date such as 15/01/2024, whose day cannot be a month.
std::optional<DateOrder> PlainOrder(std::string_view value) {
  const size_t first = value.find_first_of("/-.");
  const size_t second = first > 2 ? std::string_view::npos : value.find(value[first], first + 1);
  if (second == std::string_view::npos) {
    return std::nullopt;
  }
  const int64_t leading = ParseInteger(value.substr(0, first)).value_or(0);
  const int64_t middle = ParseInteger(value.substr(first + 1, second - first - 1)).value_or(0);
  const auto moment =
      middle > 0 && std::max(leading, middle) > 12 ? ReadMoment(value, nullptr) : std::nullopt;
  if (!moment || moment->is_doubtful) {
    return std::nullopt;
  }
  return leading > 12 ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
}

}  // namespace

Conventions::Conventions(const Options& options, char delimiter,
                         std::function<void(const Visitor&)> visit_values)
    : options_(options),
      delimiter_(delimiter),
      is_point_decimal_(options.decimal_comma ? !*options.decimal_comma
                                              : delimiter == ',' || delimiter == '\0'),
      visit_values_(std::move(visit_values)) {}

bool Conventions::expects_decimal_comma() const {
  return options_.decimal_comma.value_or(!is_point_decimal_);
}

std::optional<char> Conventions::DecimalMark(char mark_in_doubt) const {
  if (options_.decimal_comma) {
    return *options_.decimal_comma ? ',' : '.';
  }
  if (mark_in_doubt == '.' && is_point_decimal_) {
    return '.';
  }
  Survey();
  // Semicolons are the sign of a country in which a point may group thousands.
  return !decimal_mark_ && mark_in_doubt == '.' && delimiter_ != ';' ? '.' : decimal_mark_;
}

std::optional<DateOrder> Conventions::Order() const {
  if (options_.date_order) {
    return options_.date_order;
  }
  Survey();
  return order_;
}

void Conventions::Survey() const {
  std::call_once(surveyed_, [this] {
    std::set<char> marks;
    std::set<DateOrder> orders;
    visit_values_([&](std::string_view value) {
      value = Trim(value);
      if (const auto mark = PlainMark(value)) {
        marks.insert(*mark);
      } else if (const auto order = PlainOrder(value)) {
        orders.insert(*order);
      }
    });
    decimal_mark_ = marks.size() == 1 ? std::optional(*marks.begin()) : std::nullopt;
    order_ = orders.size() == 1 ? std::optional(*orders.begin()) : std::nullopt;
  });
}

}  // namespace silt::sources::records
