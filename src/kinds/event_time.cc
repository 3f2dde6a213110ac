#include "kinds/event_time.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "table/source_partition.h"
#include "table/state_rows.h"

namespace silt::kinds {
namespace {

[[noreturn]] void FailAsOtherShape(std::string_view what) {
  throw Error(
      "{} is not what it was, so the rows that were kept mean something else. Rebuild the model "
      "with --full-refresh.",
      what);
}

}  // namespace

std::vector<std::string> SourceExpressions(const project::Option& option) {
  std::vector<std::string> items = option.Expressions();
  for (std::string& item : items) {
    const std::vector<engine::Token> tokens = engine::Tokenize(item);
    const bool is_name =
        tokens.size() == 1 && (tokens[0].IsName() || tokens[0].kind == engine::TokenKind::kString);
    item = is_name ? engine::QuoteName(tokens[0].Value()) : engine::Enclose(item);
  }
  if (items.empty()) {
    option.place().Fail(option.name() + " names no column");
  }
  return items;
}

int64_t DurationMicros(const project::Option& option, bool may_be_zero) {
  constexpr int64_t kMostMillis = 1000 * 366 * kMillisPerDay;
  const int64_t millis = option.DurationMillis();
  if (millis < (may_be_zero ? 0 : 1) || millis > kMostMillis) {
    option.place().Fail(option.name() + " must be a time between 1 millisecond and 1,000 years");
  }
  return millis * 1000;
}

EventClock::EventClock(const project::Model& model)
    : model_(model.DisplayName()), time_(model.kind.Require("time_column", "event_time")) {
  const project::Clause& clause = model.kind;
  if (!model.source || model.uses_interval_macros()) {
    clause.place().Fail(
        "a watermark follows the rows of a source as they arrive. Add a source such as STREAM "
        "(table bronze.events), select from @source, and use no time macros.");
  }
  if (SourceExpressions(time_).size() > 1) {
    time_.place().Fail("time_column must be one column");
  }
  if (const project::Option* delay = clause.Find("watermark")) {
    delay_micros_ = DurationMicros(*delay, true);
  } else {
    clause.Refuse({"max_ahead", "idle_timeout"}, "without a watermark");
  }
  const project::Option* ahead = clause.Find("max_ahead");
  const project::Option* idle = clause.Find("idle_timeout");
  ahead_micros_ = ahead != nullptr ? DurationMicros(*ahead, true) : kMillisPerHour * 1000;
  idle_micros_ = idle != nullptr ? DurationMicros(*idle, true) : 300 * kMicrosPerSecond;
}

// It follows the slowest partition that is not idle or, if all are, the fastest.
int64_t EventClock::Watermark(const Json& marks, int64_t now_micros,
                              const std::map<int64_t, bool>& waiting) const {
  std::optional<int64_t> slowest;
  int64_t fastest = kNoWatermark;
  for (const Json& partition : marks.value("partitions", Json::object())) {
    const int64_t latest = partition.at("latest");
    const auto has_more = waiting.find(partition.at("number"));
    fastest = std::max(fastest, latest);
    if ((has_more != waiting.end() && has_more->second) ||
        now_micros - partition.at("seen_at").get<int64_t>() < idle_micros_) {
      slowest = std::min(slowest.value_or(latest), latest);
    }
  }
  // As in Spark, it counts whole milliseconds.
  const int64_t reached = FloorDivide(slowest.value_or(fastest), 1000) * 1000;
  return std::max(marks.value("watermark", kNoWatermark),
                  delay_micros_ ? reached - *delay_micros_ : kNoWatermark);
}

bool EventClock::IsDue(const Json& marks, int64_t now_micros) const {
  return marks.is_object() &&
         Watermark(marks, now_micros, {}) > marks.value("watermark", kNoWatermark);
}

TimedStage::TimedStage(const EventClock& clock, const StageRequest& request, Json shape)
    : session_(request.session),
      table_(request.table),
      state_(request.state),
      has_metadata_(request.reads_metadata),
      columns_(session_.Describe("FROM " + request.source.sql())),
      marks_(state_.marks.is_object() ? state_.marks : Json::object()),
      is_edited_(request.is_edited) {
  shape["time_column"] = Lower(SourceExpressions(clock.time_)[0]);
  const Json before = marks_.value("shape", shape);
  for (const auto& [option, value] : shape.items()) {
    if (before.value(option, Json()) != value) {
      FailAsOtherShape(option);
    }
  }
  marks_["shape"] = std::move(shape);
  old_watermark_ = marks_.value("watermark", kNoWatermark);
  Read(clock, request);
  Advance(clock, request);
  marks_["watermark"] = new_watermark_ =
      clock.Watermark(marks_, request.now_micros, request.partitions);
}

void TimedStage::Settle(const char* mark, const std::string& value, std::string_view what) {
  // Without an edit, it can differ only because DuckDB now prints the same SQL in another way.
  if (is_edited_ && marks_.value(mark, value) != value) {
    FailAsOtherShape(what);
  }
  marks_[mark] = value;
}

void TimedStage::Read(const EventClock& clock, const StageRequest& request) {
  const std::string& source = request.source.sql();
  const std::string time = SourceExpressions(clock.time_)[0];
  try {
    time_type_ = session_.Describe(fmt::format("SELECT {} FROM {}", time, source))[0].type;
  } catch (const engine::SqlError& error) {
    clock.time_.place().Fail(fmt::format("time_column is not in @source: {}", error.what()));
  }
  using schema::TypeId;
  if (!time_type_.IsTimestamp() && time_type_.id != TypeId::kDate &&
      time_type_.id != TypeId::kString && time_type_.id != TypeId::kVoid) {
    clock.time_.place().Fail(fmt::format(
        "time_column is of type {}. Make a timestamp of it, as in time_column epoch_ms({}).",
        engine::SqlType(time_type_), clock.time_.value()));
  }
  // Going through TIMESTAMPTZ applies the zone of a text.
  const bool is_text = time_type_.id == TypeId::kString;
  time_type_ = {time_type_.id == TypeId::kTimestamp ? TypeId::kTimestamp : TypeId::kTimestampNtz};
  if (has_metadata_) {
    metadata_ = session_.HiddenMetadata(source, columns_);
  }
  has_metadata_ = metadata_.has_value();
  const std::string partition =
      request.partitions.empty() ? "0" : table::SourcePartitionSql(session_, source, columns_);
  batch_ = session_.Materialize(
      fmt::format("SELECT *{}, epoch_us(TRY_CAST({} AS {})) AS {}, {} AS __silt_partition FROM {}",
                  has_metadata_ ? ", _metadata" : "", time.starts_with('(') ? "TRY" + time : time,
                  is_text ? "TIMESTAMPTZ" : engine::SqlType(time_type_), kTimeColumn, partition,
                  source),
      &count_);
}

void TimedStage::Advance(const EventClock& clock, const StageRequest& request) {
  const auto partition = [&](int64_t number) -> Json& {
    Json& known = marks_["partitions"][std::to_string(number)];
    if (known.is_null()) {
      known = {{"number", number}, {"latest", kNoWatermark}, {"seen_at", request.now_micros}};
    }
    return known;
  };
  for (const auto& [number, has_more] : request.partitions) {
    partition(number);
  }
  int64_t ahead_count = 0;
  earliest_ = INT64_MAX;
  for (const engine::Row& row : session_.Query(fmt::format(
           "SELECT __silt_partition, max({0}) FILTER ({0} <= {1}), count_if({0} > {1}), "
           "if(count({0}) = count(*), min({0}), NULL) FROM {2} GROUP BY 1",
           kTimeColumn, request.now_micros + clock.ahead_micros_, batch_.sql()))) {
    Json& seen = partition(engine::IntegerOf(row[0]));
    if (row[1]) {
      seen["seen_at"] = request.now_micros;
      seen["latest"] = std::max(seen["latest"].get<int64_t>(), engine::IntegerOf(row[1]));
    }
    ahead_count += engine::IntegerOf(row[2]);
    earliest_ = std::min(earliest_, ParseInteger(row[3].value_or("")));
  }
  if (ahead_count > 0 && clock.delay_micros_) {
    Warn(fmt::format(
        "{}: the time of {} is more than {} ahead of the clock, and does not move the "
        "watermark. If such times are right, raise max_ahead.",
        clock.model_, Counted(ahead_count, "row"), FormatDuration(clock.ahead_micros_ / 1000)));
  }
}

void TimedStage::RejectLate(const std::string& is_late) {
  if (earliest_ > old_watermark_) {
    return;
  }
  const std::string rows =
      fmt::format("FROM {} WHERE {} IS NULL OR ({})", batch_.sql(), kTimeColumn, is_late);
  rejected_count = session_.QueryInteger("SELECT count(*) " + rows);
  const std::string watermark = old_watermark_ == kNoWatermark
                                    ? ""
                                    : ReplaceAll(FormatIsoTime(old_watermark_), ".000000", "");
  if (rejected_count > 0) {
    rejects = fmt::format(
        "SELECT if({} IS NULL, 'it has no time', {}) AS reason, to_json(struct_pack({}))::VARCHAR "
        "AS record {}",
        kTimeColumn, engine::QuoteText("it came late, when the watermark was at " + watermark),
        engine::QuoteNames(schema::FieldNames(columns_)), rows);
  }
}

schema::Schema TimedStage::HeldColumns() const {
  schema::Schema held = columns_;
  if (metadata_) {
    held.push_back(*metadata_);
  }
  held.push_back({kTimeColumn, {schema::TypeId::kLong}});
  return held;
}

std::string TimedStage::Kept(const char* name, const schema::Schema& columns) const {
  const auto found = state_.segments.find(name);
  return table::StateRows::Read(
      session_, table_, found != state_.segments.end() ? found->second : std::vector<std::string>(),
      columns);
}

}  // namespace silt::kinds
