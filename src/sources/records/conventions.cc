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
      value.find_first_not_of("0123456789.,") != std::string_view::npos) {
    return std::nullopt;
  }
  // Only grouping repeats a comma, as in 1,234,567. Addresses of hosts repeat points.
  if (value.find(value[last]) != last) {
    const bool is_grouped = value[last] == ',' && value.size() - last == 4 && last > 4 &&
                            value[last - 4] == ',' && value.find(',') <= 3;
    return is_grouped ? std::optional('.') : std::nullopt;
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

// Whether dates such as 24/01/15 could all have their year first. Days vary more than years do.
class ShortDates {
 public:
  void Add(std::string_view value) {
    value = value.substr(0, value.find_first_of(" T"));
    const size_t first = value.find_first_of("/-");
    if (first > 2 || value.size() > 8 || value.size() < 6 ||
        value[value.size() - 3] != value[first] || !ReadMoment(value, nullptr)) {
      return;
    }
    const std::vector<std::string> parts = Split(value, value[first]);
    const auto number = [&](size_t i) {
      return static_cast<int>(ParseInteger(parts.at(i)).value_or(0));
    };
    are_valid_ = are_valid_ && first == 2 && DaysFromCivil(2000 + number(0), number(1), number(2));
    firsts_.insert(number(0));
    lasts_.insert(number(2));
  }
  bool MayPutYearFirst() const { return are_valid_ && firsts_.size() <= lasts_.size(); }

 private:
  bool are_valid_ = true;
  std::set<int> firsts_;
  std::set<int> lasts_;
};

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
  if (options_.date_order && options_.date_order != DateOrder::kYearFirst) {
    return options_.date_order;
  }
  Survey();
  return order_;
}

bool Conventions::MayPutYearFirst() const {
  if (options_.date_order) {
    return false;
  }
  Survey();
  return may_put_year_first_;
}

void Conventions::Survey() const {
  std::call_once(surveyed_, [this] {
    std::set<char> marks;
    std::set<DateOrder> orders;
    ShortDates short_dates;
    visit_values_([&](std::string_view value) {
      value = Trim(value);
      short_dates.Add(value);
      if (const auto mark = PlainMark(value)) {
        marks.insert(*mark);
      } else if (const auto order = PlainOrder(value)) {
        orders.insert(*order);
      }
    });
    decimal_mark_ = marks.size() == 1 ? std::optional(*marks.begin()) : std::nullopt;
    may_put_year_first_ = short_dates.MayPutYearFirst();
    order_ = orders.size() == 1 ? std::optional(*orders.begin()) : std::nullopt;
  });
}

}  // namespace silt::sources::records
