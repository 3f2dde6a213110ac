#include "schema/statistics.h"

#include <fmt/format.h>

#include <bit>
#include <cstring>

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
    } else if (const auto parts = Split(section == "buckets" ? value.text : "", '/');
               parts.size() == 2 && ParseInteger(parts[0]) && ParseInteger(parts[1]) > 0) {
      column.bucket = {ParseInteger(parts[0]).value_or(0), ParseInteger(parts[1]).value_or(1)};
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

// MurmurHash3 for 32 bits, with the seed 0.
uint32_t Murmur3(std::string_view bytes) {
  uint32_t hash = 0;
  for (size_t at = 0; at < bytes.size(); at += 4) {
    uint32_t word = 0;
    const size_t size = std::min<size_t>(4, bytes.size() - at);
    std::memcpy(&word, &bytes[at], size);
    hash ^= std::rotl(word * 0xCC9E2D51U, 15) * 0x1B873593U;
    hash = size == 4 ? (std::rotl(hash, 13) * 5) + 0xE6546B64U : hash;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ (hash >> 16U)) * 0x85EBCA6BU;
  hash = (hash ^ (hash >> 13U)) * 0xC2B2AE35U;
  return hash ^ (hash >> 16U);
}

}  // namespace

bool Bucket::Holds(std::string_view text) const {
  return static_cast<int64_t>(Murmur3(text) & 0x7FFFFFFFU) % count == index;
}

bool Bucket::Holds(int64_t number) const {
  return Holds(std::string_view(reinterpret_cast<const char*>(&number), sizeof number));
}

Statistics Statistics::Parse(std::string_view json) {
  Statistics statistics;
  StatisticsReader reader(statistics);
  return Json::sax_parse(json, &reader) ? statistics : Statistics();
}

std::string Statistics::ToJson() const {
  NestedJsonWriter min;
  NestedJsonWriter max;
  NestedJsonWriter nulls;
  NestedJsonWriter buckets;
  bool has_bucket = false;
  for (const auto& [path, column] : columns) {
    AddBound(min, path, column.min);
    AddBound(max, path, column.max);
    if (column.null_count) {
      nulls.Add(path, std::to_string(*column.null_count));
    }
    if (column.bucket) {
      has_bucket = true;
      buckets.Add(path, fmt::format(R"("{}/{}")", column.bucket->index, column.bucket->count));
    }
  }
  return fmt::format(R"({{{}"minValues":{},"maxValues":{},"nullCount":{},"tightBounds":{}{}}})",
                     row_count ? fmt::format(R"("numRecords":{},)", *row_count) : "", min.Finish(),
                     max.Finish(), nulls.Finish(), tight_bounds,
                     has_bucket ? R"(,"buckets":)" + buckets.Finish() : "");
}

std::optional<int64_t> LiveRowCount(const DataFile& file) {
  const auto rows = Statistics::Parse(file.stats).row_count;
  return rows ? std::optional(*rows - file.deleted_rows()) : std::nullopt;
}

}  // namespace silt::schema
