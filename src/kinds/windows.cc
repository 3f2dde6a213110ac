#include "kinds/windows.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/constraints.h"
#include "table/difference.h"
#include "table/state_rows.h"

namespace silt::kinds {
namespace {

// The output of the query that is `bound`, under that name or another.
std::optional<std::string> OutputFor(const project::Model& model, const schema::Schema& columns,
                                     const std::string& bound) {
  std::vector<std::string> names = {bound};
  for (const engine::NamedOutput& output : model.facts.outputs) {
    const bool keeps_it = ContainsIgnoreCase(names, output.value.column) &&
                          (output.value.cast.empty() || output.value.cast.starts_with("TIMESTAMP"));
    std::erase_if(names, [&](const auto& name) { return EqualsIgnoreCase(name, output.name); });
    if (keeps_it) {
      names.push_back(output.name);
    }
  }
  for (const std::string& name : names) {
    const schema::Field* column = schema::FindField(columns, name);
    if (column != nullptr && column->type.IsTimestamp()) {
      return engine::QuoteName(column->name);
    }
  }
  return std::nullopt;
}

}  // namespace

WindowStage::WindowStage(const WindowRule& rule, const EventClock& clock,
                         const StageRequest& request)
    : TimedStage(clock, request,
                 {{"size", rule.size_micros},
                  {"slide", rule.slide_micros},
                  {"gap", rule.gap_micros},
                  {"output_mode", static_cast<int>(rule.mode)}}),
      rule_(rule) {
  if (rule.mode == OutputMode::kComplete) {
    old_watermark_ = new_watermark_ = kNoWatermark;
  }
  if (rule.mode == OutputMode::kAppend) {
    return;
  }
  Offer(fmt::format("SELECT *, 0::BIGINT AS __silt_start, 0::BIGINT AS __silt_end FROM ({})",
                    Fresh("false")));
  const schema::Schema outputs = request.outputs(source);
  stored_start_ = OutputFor(rule.model, outputs, "window_start");
  stored_end_ = OutputFor(rule.model, outputs, "window_end");
  // Only a session's end tells whether it is open.
  if (rule.gap_micros > 0) {
    stored_start_.reset();
  }
  if (rule.mode == OutputMode::kUpdate && !stored_start_ && !stored_end_) {
    rule.model.kind.place().Fail(fmt::format(
        "output_mode update replaces a window's rows, which it finds by {}. Select that as it is.",
        rule.gap_micros > 0 ? "window_end" : "window_start or window_end"));
  }
}

std::string WindowStage::AsTime(const std::string& micros) const {
  return fmt::format(
      "{}({})", time_type_.id == schema::TypeId::kTimestamp ? "make_timestamptz" : "make_timestamp",
      micros);
}

void WindowStage::Offer(const std::string& rows) {
  schema::Schema offered = columns_;
  std::erase_if(offered, [](const schema::Field& column) {
    return ContainsIgnoreCase({"window_start", "window_end"}, column.name);
  });
  const std::string names = engine::QuoteNames(schema::FieldNames(offered));
  offered.insert(offered.end(), {{"window_start", time_type_}, {"window_end", time_type_}});
  source =
      session_.AsSource({fmt::format("SELECT {} AS window_start, {} AS window_end, {}{} FROM ({})",
                                     AsTime("__silt_start"), AsTime("__silt_end"),
                                     has_metadata_ ? "_metadata, " : "", names, rows)},
                        offered, has_metadata_);
}

std::string WindowStage::Fresh(const std::string& condition) const {
  return table::StateRows::Storing(HeldColumns(),
                                   fmt::format("FROM {} WHERE {}", batch_.sql(), condition));
}

void WindowStage::Keep(table::Change& change, table::KindState& state, const std::string& rows,
                       int64_t first_needed) const {
  table::StateRows(change, state.segments["rows"], HeldColumns())
      .Add(fmt::format("FROM ({}) ORDER BY {}", rows, kTimeColumn),
           [&](const std::string& all, bool /*are_all*/) {
             return fmt::format("FROM {0} WHERE {1} >= {2} ORDER BY {1}", all, kTimeColumn,
                                first_needed);
           });
}

table::RowCounts WindowStage::Replace(table::Change& change, const Rows& rows,
                                      const std::string& condition) {
  // A row outside the windows that are replaced would be added again by a later batch.
  const std::string query = fmt::format(
      "FROM ({}) WHERE CASE WHEN {} THEN true ELSE error('the query gives a row whose window_start "
      "or window_end is not that of its window. Select them as they are, and roll them up in a "
      "model of its own.') END",
      table::RowsByName(change.session(), change.schema(), rows.columns, rows.query), condition);
  if (!change.has_rows()) {
    return table::MakeEqual(change, query);
  }
  const engine::Relation stored = change.Rows();
  return table::Difference::Between(change, query,
                                    fmt::format("FROM {} WHERE {}", stored.sql(), condition))
      .Apply();
}

}  // namespace silt::kinds
