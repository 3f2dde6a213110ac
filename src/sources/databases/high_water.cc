#include "sources/databases/high_water.h"

#include <thread>

#include "base/clock.h"
#include "base/strings.h"

namespace silt::sources::databases {

HighWater::HighWater(Client& client, const Origin& origin, const Cursor& cursor,
                     std::optional<Lookback> lookback, const Json& marks)
    : client_(client), origin_(origin), cursor_(cursor), lookback_(lookback) {
  if (marks.contains("mark")) {
    mark_ = marks["mark"];
    floor_ = marks["floor"];
    was_counted_ = marks.value("is_counted", false);
    for (const Json& each : marks["waiting"]) {
      waiting_.push_back({each[0], each[1]});
    }
  }
  Look();
}

void HighWater::Save(Json& marks) const {
  marks.update({{"mark", mark_}, {"floor", floor_}, {"waiting", Json::array()}});
  marks["is_counted"] = counter_ && !mark_.empty() && Cursor::AsCount(mark_) <= counter_->last;
  for (const Waiting& each : waiting_) {
    marks["waiting"].push_back(Json::array({each.floor, each.transactions}));
  }
}

void HighWater::Reset() {
  mark_.clear();
  floor_.clear();
  waiting_.clear();
  was_counted_ = false;
  Look();
}

std::string HighWater::Window() const {
  return fmt::format("({} OR {})", cursor_.Compare(">=", floor_), cursor_.IsNull());
}

// No row that the server stamps from now on has an earlier time. A column without a zone may be in
// UTC or in the server's zone, whose clocks may be about to go back.
int64_t HighWater::LatestTime() const {
  const ServerClock clock = client_.ReadClock();
  if (cursor_.columns()[0].type.id == schema::TypeId::kTimestamp) {
    return clock.now_micros;
  }
  return clock.now_micros + (clock.offset_before_micros > clock.offset_after_micros
                                 ? clock.offset_after_micros
                                 : std::max<int64_t>(clock.offset_before_micros, 0));
}

// A value that the clock or the sequence has yet to reach must not hide the rows that come below
// it.
void HighWater::Look() {
  const Column& column = cursor_.columns()[0];
  const std::string is_new = cursor_.Compare(">", mark_);
  const std::optional<CursorValue> top = cursor_.Greatest(cursor_.Compare(">=", mark_));
  new_mark_ = top && *top != mark_ ? top : std::nullopt;
  const CursorValue model = top.value_or(mark_);
  const auto limit_to = [&](const CursorValue& limit) {
    new_mark_ = cursor_.Greatest(is_new + " AND " + cursor_.Compare("<=", limit));
  };
  const auto doubt = [&](Doubt::Form form, std::string_view what) {
    doubt_ = {fmt::format("the cursor {} has its mark at {}, but {}", column.name,
                          Excerpt(Join(mark_, ", ")), what),
              form};
  };
  doubt_.reset();
  counter_ = column.type.IsNumber() ? client_.CounterOf(origin_, column) : std::nullopt;
  const bool is_time = column.type.IsTimestamp() || column.type.id == schema::TypeId::kDate;
  if (!model.empty() && (is_time || cursor_.AsTime(model))) {
    const int64_t latest = LatestTime();
    const auto is_after = [&](const CursorValue& value, int64_t micros) {
      const auto time = cursor_.AsTime(value);
      const size_t year_length = value[0].find('-');
      return time ? *time > micros : is_time && year_length > 4 && year_length < value[0].size();
    };
    if (new_mark_ && is_after(*new_mark_, latest)) {
      limit_to(cursor_.FromTime(latest, model));
    }
    has_known_source_ = true;
    if (!mark_.empty() && is_after(mark_, latest + kMicrosPerDay)) {
      doubt(Doubt::Form::kSourceIsBehind, "the server's clock is far from there");
    }
  } else if (counter_) {
    if (new_mark_ && !counter_->follows_rows && Cursor::AsCount(*new_mark_) > counter_->last) {
      limit_to({std::to_string(counter_->last)});
    }
    has_known_source_ = Cursor::AsCount(mark_) <= counter_->last;
    if (was_counted_ && !has_known_source_) {
      doubt(Doubt::Form::kSourceIsBehind,
            fmt::format("its counter has gone back to {}", counter_->last));
    }
  }
  if (!doubt_ && !top && !mark_.empty() && !(counter_ && has_known_source_)) {
    doubt(Doubt::Form::kTopIsGone, "no row has a value as high");
  }
}

// Only the first column counts, since the others of a new row may be less than the mark's.
CursorValue HighWater::LessLookback(const CursorValue& value, bool sees_transactions) const {
  constexpr Lookback kBlindTime{3600 * kMicrosPerSecond, true};
  constexpr Lookback kBlindCount{10'000, false};
  const auto time = cursor_.AsTime(value);
  const auto count = Cursor::AsCount(value);
  const bool is_blind =
      !sees_transactions && (time || (count && cursor_.columns()[0].type.IsNumber()));
  const Lookback lookback =
      lookback_.value_or(is_blind ? (time ? kBlindTime : kBlindCount) : Lookback());
  if (lookback.amount == 0) {
    return {value[0]};
  }
  if (lookback.is_time ? !time : !count) {
    throw Error("the cursor {} has the value {}, so lookback must be {}.",
                cursor_.columns()[0].name, Excerpt(value[0]),
                lookback.is_time ? "a whole number" : "a time such as '10 minutes'");
  }
  return lookback.is_time ? cursor_.FromTime(*time - lookback.amount, value)
                          : CursorValue{std::to_string(*count - lookback.amount)};
}

// It never sinks, as a longer lookback would have it, since the rows below it are not remembered.
void HighWater::RaiseFloor(const CursorValue& value) {
  const auto amount = [&](const CursorValue& each) {
    const auto time = cursor_.AsTime(each);
    return time ? time : Cursor::AsCount(each);
  };
  if (!amount(value) || amount(value) >= amount(floor_)) {
    floor_ = value;
  }
}

void HighWater::Release(const std::vector<std::string>& open) {
  const auto has_ended = [&](const std::string& id) {
    return std::ranges::none_of(open, [&](const std::string& other) {
      return id.ends_with('/') ? other.starts_with(id) : other == id;
    });
  };
  for (Waiting& each : waiting_) {
    std::erase_if(each.transactions, has_ended);
  }
  while (!waiting_.empty() && waiting_[0].transactions.empty() && has_ended("prepared")) {
    RaiseFloor(waiting_[0].floor);
    waiting_.erase(waiting_.begin());
  }
}

// A transaction that may commit a value below the new mark began before that was read. So it is
// among those that are open afterwards, or it has ended and the snapshot sees it.
void HighWater::Advance() {
  constexpr auto kPause = std::chrono::milliseconds(20);
  constexpr auto kPatience = std::chrono::milliseconds(500);
  constexpr size_t kMostWaiting = 16;
  if (!new_mark_ && waiting_.empty()) {
    return;
  }
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  std::optional<std::vector<std::string>> open = client_.OpenTransactions();
  if (!open) {
    waiting_.clear();
    mark_ = new_mark_.value_or(mark_);
    RaiseFloor(LessLookback(mark_, false));
    return;
  }
  if (new_mark_) {
    mark_ = *new_mark_;
    waiting_.resize(std::min(waiting_.size(), kMostWaiting));
    waiting_.push_back({LessLookback(mark_, true), *open});
  }
  // Most transactions end at once. One that earlier runs have met is not waited for.
  while (open) {
    Release(*open);
    if (!new_mark_ || waiting_.size() != 1 || std::chrono::steady_clock::now() > deadline) {
      return;
    }
    std::this_thread::sleep_for(kPause);
    open = client_.OpenTransactions();
  }
}

}  // namespace silt::sources::databases
