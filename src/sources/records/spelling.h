#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "sources/records/options.h"

// How people write numbers and dates.
namespace silt::sources::records {

// What 1.234 and 03/04/2024 mean in one file. It is told by the options, or else by the file's
// other values, which are looked through when first needed. Threads may share it.
class Conventions {
 public:
  using Visitor = std::function<void(std::string_view value)>;

  // `delimiter` is NUL for a file that is no CSV.
  Conventions(const Options& options, char delimiter,
              std::function<void(const Visitor&)> visit_values);

  // Whether a point is sure to start the decimals, whatever else the file holds.
  bool is_point_decimal() const { return is_point_decimal_; }
  // Whether 1,5 is taken for a number in a column that is not known to hold numbers.
  bool expects_decimal_comma() const;
  // Nothing if that cannot be told.
  std::optional<char> DecimalMark(char mark_in_doubt) const;
  std::optional<DateOrder> Order() const;
  std::optional<DateOrder> stated_order() const { return options_.date_order; }
  // Whether nothing speaks against 24/01/15 being a day of 2024.
  bool MayPutYearFirst() const;

 private:
  void Survey() const;

  const Options& options_;
  char delimiter_;
  bool is_point_decimal_;
  std::function<void(const Visitor&)> visit_values_;
  mutable std::once_flag surveyed_;
  mutable std::optional<char> decimal_mark_;
  mutable std::optional<DateOrder> order_;
  mutable bool may_put_year_first_ = false;
};

struct Number {
  std::string plain;          // As in -1234.5e6, or nan or inf.
  bool is_padded = false;     // With leading zeros.
  bool is_doubtful = false;   // A number only in a column of numbers, as +49 is.
  bool is_grouped = false;    // Doubtful only for its groups of digits, as 1 234 is.
  bool is_ambiguous = false;  // `plain` is just one of two readings.
};

// Without `conventions`, it takes only a decimal point and no grouping.
std::optional<Number> ReadNumber(std::string_view text, const Conventions* conventions);
// The narrowest of long, decimal(38,0), double and string that keeps the number's value.
schema::DataType TypeOfNumber(std::string_view plain);
// Each gives nothing if a digit would be lost.
std::optional<__int128> ToUnscaled(std::string_view plain, int precision, int scale);
std::optional<double> ToDouble(std::string_view plain);
std::optional<float> ToFloat(std::string_view plain);

struct Moment : ParsedTime {
  bool is_doubtful = false;   // A date only in a column of dates, as 20240115 is.
  bool is_ambiguous = false;  // Its parts may be in another order.
};

std::optional<Moment> ReadMoment(std::string_view text, const Conventions* conventions);

// Whether programs write this where a value is missing, as R writes NA.
bool IsMissingMark(std::string_view text);

}  // namespace silt::sources::records
