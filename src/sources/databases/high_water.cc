#include "sources/databases/high_water.h"

#include <thread>

#include "base/clock.h"
#include "base/strings.h"

namespace silt::sources::databases {
namespace {

// A whole number, or a time in microseconds. SQLite's come in quotes, and compare as they are
// written.
std::optional<int64_t> AsAmount(std::string text, bool is_time) {
  std::erase(text, '\'');
  if (!is_time) {
    return ParseInteger(text);
  }
  const auto time = ParseIsoTime(text.substr(0, 19));
  return time ? std::optional(time->micros) : std::nullopt;
}

}  // namespace

HighWater::HighWater(Client& client, const Origin& origin, Columns cursor, const Lookback& lookback,
                     const Json& marks)
    : client_(client), origin_(origin), cursor_(std::move(cursor)), lookback_(lookback) {
  if (marks.contains("mark")) {
    mark_ = marks["mark"];
    floor_ = marks["floor"];
    for (const Json& each : marks["waiting"]) {
      waiting_.push_back({each[0], each[1]});
    }
  }
}

void HighWater::Save(Json& marks) const {
  marks.update({{"mark", mark_}, {"floor", floor_}, {"waiting", Json::array()}});
  for (const Waiting& each : waiting_) {
    marks["waiting"].push_back(Json::array({each.floor, each.transactions}));
  }
}

// A floor may have fewer values than the cursor has columns.
std::string HighWater::Compare(const char* comparison, const CursorValue& value) const {
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (size_t i = 0; i < value.size(); ++i) {
    names.push_back(client_.QuoteName(cursor_[i].name));
    values.push_back(client_.QuoteValue(cursor_[i], value[i]));
  }
  // The first test lets any database use an index.
  return value.empty() ? "1 = 1"
                       : fmt::format("{} >= {} AND ({}) {} ({})", names[0], values[0],
                                     Join(names, ", "), comparison, Join(values, ", "));
}

std::string HighWater::IsNull() const {
  std::vector<std::string> tests;
  for (const Column& column : cursor_) {
    tests.push_back(client_.QuoteName(column.name) + " IS NULL");
  }
  return Join(tests, " OR ");
}

std::string HighWater::Window() const {
  return fmt::format("({} OR {})", Compare(">=", floor_), IsNull());
}

std::optional<CursorValue> HighWater::FindNewMark() const {
  std::vector<std::string> values;
  std::vector<std::string> order;
  std::string is_finite;
  for (const Column& column : cursor_) {
    values.push_back(client_.ValueOf(column));
    order.push_back(client_.QuoteName(column.name));
  }
  // A mark of infinity would hide all later rows.
  const delta::DataType& type = cursor_[0].type;
  if (client_.product() == Client::Product::kPostgres &&
      (type.IsTimestamp() || type.id == delta::TypeId::kDate)) {
    is_finite = " AND isfinite(" + order[0] + ")";
  }
  const std::string rows = fmt::format("FROM {} WHERE {} AND NOT ({}){}", origin_.sql,
                                       Compare(">", mark_), IsNull(), is_finite);
  const auto found = client_.Query(
      fmt::format("SELECT {} FROM (SELECT {} {} ORDER BY {} DESC LIMIT 1) AS newest",
                  Join(values, ", "), Join(order, ", "), rows, Join(order, " DESC, ")));
  if (found.empty()) {
    return std::nullopt;
  }
  CursorValue value;
  std::ranges::transform(found[0], std::back_inserter(value),
                         [](const auto& text) { return *text; });
  return value;
}

// Only the first column counts, since the others of a new row may be less than the mark's.
CursorValue HighWater::LessLookback(CursorValue value) const {
  if (lookback_.amount == 0) {
    return {value[0]};
  }
  const auto amount = AsAmount(value[0], lookback_.is_time);
  if (!amount) {
    throw Error("the cursor {} has the value {}, so lookback must be {}.", cursor_[0].name,
                Excerpt(value[0]),
                lookback_.is_time ? "a whole number" : "a time such as '10 minutes'");
  }
  if (!lookback_.is_time) {
    return {std::to_string(*amount - lookback_.amount)};
  }
  std::string time =
      FormatIsoTime(*amount - lookback_.amount).substr(0, value[0].size() > 12 ? 19 : 10);
  return {value[0].find('T') == std::string::npos ? ReplaceAll(time, "T", " ") : time};
}

// It never sinks, as a longer lookback would have it, since the rows below it are not remembered.
void HighWater::RaiseFloor(const CursorValue& value) {
  if (floor_.empty() || lookback_.amount == 0 ||
      AsAmount(value[0], lookback_.is_time) > AsAmount(floor_[0], lookback_.is_time)) {
    floor_ = value;
  }
}

// A transaction that may commit a value below the new mark began before that was read. So it is
// among those that are open afterwards, or it has ended and the snapshot sees it.
void HighWater::Advance() {
  constexpr auto kPause = std::chrono::milliseconds(20);
  constexpr int kMostPauses = 25;
  constexpr size_t kMostWaiting = 16;
  const std::optional<CursorValue> mark = FindNewMark();
  std::vector<std::string> open = client_.OpenTransactions();
  if (mark) {
    mark_ = *mark;
    waiting_.resize(std::min(waiting_.size(), kMostWaiting));
    waiting_.push_back({LessLookback(mark_), open});
  }
  // Most transactions end at once. One that earlier runs have met is not waited for.
  for (int pause = 0;; ++pause) {
    const auto is_open = [&](const std::string& id) { return std::ranges::count(open, id) > 0; };
    while (!waiting_.empty() && !is_open("prepared") &&
           std::ranges::none_of(waiting_[0].transactions, is_open)) {
      RaiseFloor(waiting_[0].floor);
      waiting_.erase(waiting_.begin());
    }
    if (!mark || waiting_.size() != 1 || pause == kMostPauses) {
      return;
    }
    std::this_thread::sleep_for(kPause);
    open = client_.OpenTransactions();
  }
}

}  // namespace silt::sources::databases
