#include "schema/statistics.h"

#include <fmt/format.h>

#include "base/nested_json_writer.h"
#include "base/strings.h"

namespace silt::schema {
namespace {

// Events, unlike a parsed document, give the text of each number.
class StatisticsReader final : public nlohmann::json_sax<Json> {
 public:
  explicit StatisticsReader(Statistics& statistics) : statistics_(statistics) {}

  bool null() override { return true; }
  bool boolean(bool value) override { return Take({value ? "true" : "false"}); }
  bool number_integer(int64_t value) override { return Take({std::to_string(value)}); }
  bool number_unsigned(uint64_t value) override { return Take({std::to_string(value)}); }
  bool number_float(double /*value*/, const std::string& text) override { return Take({text}); }
  bool string(std::string& value) override { return Take({std::move(value), true}); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override {
    path_.emplace_back();
    return true;
  }
  bool key(std::string& name) override {
    path_.back() = std::move(name);
    return true;
  }
  bool end_object() override {
    path_.pop_back();
    return true;
  }
  bool start_array(size_t /*size*/) override { return ++array_depth_ > 0; }
  bool end_array() override { return --array_depth_ >= 0; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool Take(Bound value) {
    if (array_depth_ > 0 || path_.empty()) {
      return true;
    }
    const std::string& section = path_.front();
    if (path_.size() == 1) {
      if (section == "numRecords") {
        statistics_.row_count = ParseInteger(value.text);
      } else if (section == "tightBounds") {
        statistics_.tight_bounds = value.text != "false";
      }
      return true;
    }
    ColumnStatistics& column = statistics_.columns[ColumnPath(path_.begin() + 1, path_.end())];
    if (section == "minValues") {
      column.min = std::move(value);
    } else if (section == "maxValues") {
      column.max = std::move(value);
    } else if (section == "nullCount") {
      column.null_count = ParseInteger(value.text);
    }
    return true;
  }

  Statistics& statistics_;
  ColumnPath path_;
  int array_depth_ = 0;
};

void AddBound(NestedJsonWriter& section, const ColumnPath& path,
              const std::optional<Bound>& bound) {
  if (bound) {
    section.Add(path, bound->quoted ? ToText(bound->text) : bound->text);
  }
}

}  // namespace

Statistics Statistics::Parse(std::string_view json) {
  Statistics statistics;
  StatisticsReader reader(statistics);
  return Json::sax_parse(json, &reader) ? statistics : Statistics();
}

std::string Statistics::ToJson() const {
  NestedJsonWriter min;
  NestedJsonWriter max;
  NestedJsonWriter nulls;
  for (const auto& [path, column] : columns) {
    AddBound(min, path, column.min);
    AddBound(max, path, column.max);
    if (column.null_count) {
      nulls.Add(path, std::to_string(*column.null_count));
    }
  }
  return fmt::format(R"({{{}"minValues":{},"maxValues":{},"nullCount":{},"tightBounds":{}}})",
                     row_count ? fmt::format(R"("numRecords":{},)", *row_count) : "", min.Finish(),
                     max.Finish(), nulls.Finish(), tight_bounds);
}

std::optional<int64_t> LiveRowCount(const DataFile& file) {
  const auto rows = Statistics::Parse(file.stats).row_count;
  return rows ? std::optional(*rows - file.deleted_rows()) : std::nullopt;
}

}  // namespace silt::schema
