#include "cli/result_printer.h"

#include <algorithm>

#include "base/strings.h"
#include "base/units.h"

namespace silt::cli {
namespace {

using engine::ResultColumn;
using Form = ResultColumn::Form;
using Values = std::vector<std::optional<std::string_view>>;

class Printer : public engine::ResultSink {
 public:
  explicit Printer(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

 protected:
  void Print(std::string_view text) {
    constexpr size_t kBufferBytes = 1 << 16;
    buffer_ += text;
    if (buffer_.size() >= kBufferBytes) {
      Flush();
    }
  }

  void Flush() {
    write_(buffer_);
    buffer_.clear();
  }

 private:
  std::function<void(std::string_view)> write_;
  std::string buffer_;
};

class CsvPrinter final : public Printer {
 public:
  using Printer::Printer;

  void Begin(const std::vector<ResultColumn>& columns) override {
    Values names;
    for (const ResultColumn& column : columns) {
      names.emplace_back(column.name);
    }
    Add(names);
  }

  void Add(const Values& row) override {
    const char* separator = "";
    for (const auto& value : row) {
      Print(std::exchange(separator, ","));
      if (value && (value->empty() || value->find_first_of(",\"\r\n") != std::string_view::npos)) {
        Print("\"" + ReplaceAll(*value, "\"", "\"\"") + "\"");
      } else {
        Print(value.value_or(""));
      }
    }
    Print("\n");
  }

  void End() override { Flush(); }
};

// DuckDB writes NaN and Infinity into JSON as they are.
std::string WithQuotedNonNumbers(std::string_view json) {
  std::string valid;
  bool is_in_string = false;
  while (!json.empty()) {
    size_t length = is_in_string && json[0] == '\\' ? 2 : 1;
    const char* quote = "";
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!is_in_string && json.starts_with(word)) {
        length = word.size();
        quote = "\"";
      }
    }
    is_in_string = is_in_string != (json[0] == '"');
    valid.append(quote).append(json.substr(0, length)).append(quote);
    json.remove_prefix(std::min(length, json.size()));
  }
  return valid;
}

// An array of objects, one a line.
class JsonPrinter final : public Printer {
 public:
  using Printer::Printer;

  bool wants_json() const override { return true; }
  void Begin(const std::vector<ResultColumn>& columns) override {
    columns_ = columns;
    Print("[");
  }

  void Add(const Values& row) override {
    Print(std::exchange(is_first_, false) ? "{" : ",\n{");
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string_view text = row[i].value_or("null");
      const Form form = columns_[i].form;
      // JSON has no number for nan and inf.
      const bool is_string =
          row[i] && (form == Form::kText || (form == Form::kNumber && !IsDigit(text.back())));
      Print(fmt::format("{}{}:", i == 0 ? "" : ",", ToText(columns_[i].name)));
      if (is_string) {
        Print(ToText(text));
      } else if (form == Form::kNumber) {
        Print(text.starts_with('.') ? "0" + std::string(text) : ReplaceAll(text, "-.", "-0."));
      } else {
        Print(WithQuotedNonNumbers(text));
      }
    }
    Print("}");
  }

  void End() override {
    Print("]\n");
    Flush();
  }

 private:
  std::vector<ResultColumn> columns_;
  bool is_first_ = true;
};

// Sizes its columns by the first rows, so that a large result streams.
class TablePrinter final : public Printer {
 public:
  using Printer::Printer;

  void Begin(const std::vector<ResultColumn>& columns) override {
    columns_ = columns;
    for (const ResultColumn& column : columns) {
      widths_.push_back(WidthOf(Visible(column.name)));
    }
  }

  void Add(const Values& row) override {
    constexpr int64_t kRowsToMeasure = 1000;
    if (is_plan()) {
      for (const std::string& line : Split(row[1].value_or(""), '\n')) {
        Print(Visible(line) + "\n");
      }
      return;
    }
    auto& cells = pending_.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      cells.push_back(Visible(row[i].value_or("NULL")));
      widths_[i] = has_header_ ? widths_[i] : std::max(widths_[i], WidthOf(cells.back()));
    }
    if (++row_count_ >= kRowsToMeasure) {
      PrintPending();
    }
  }

  void End() override {
    if (!is_plan()) {
      PrintPending();
      Print(fmt::format("({})\n", Counted(row_count_, "row")));
    }
    Flush();
  }

 private:
  // EXPLAIN draws over several lines.
  bool is_plan() const { return columns_.size() == 2 && columns_[1].name == "explain_value"; }

  static size_t WidthOf(std::string_view text) {
    return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0U) != 0x80U; });
  }

  // Control characters in the data must not steer the terminal.
  static std::string Visible(std::string_view text) {
    std::string visible;
    for (const char c : text) {
      if (static_cast<unsigned char>(c) >= ' ') {
        visible += c;
      } else {
        visible += c == '\n' ? "\\n" : fmt::format("\\x{:02x}", c);
      }
    }
    return visible;
  }

  void PrintLine(const std::vector<std::string>& cells) {
    std::string line;
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths_[i] - std::min(widths_[i], WidthOf(cells[i])), ' ');
      const bool is_last = i + 1 == cells.size();
      line += columns_[i].form == Form::kNumber ? padding + cells[i]
                                                : cells[i] + (is_last ? "" : padding);
      line += is_last ? "\n" : "  ";
    }
    Print(line);
  }

  void PrintPending() {
    if (!std::exchange(has_header_, true)) {
      std::vector<std::string> names;
      std::vector<std::string> rules;
      for (size_t i = 0; i < columns_.size(); ++i) {
        names.push_back(Visible(columns_[i].name));
        rules.emplace_back(widths_[i], '-');
      }
      PrintLine(names);
      PrintLine(rules);
    }
    for (const auto& cells : std::exchange(pending_, {})) {
      PrintLine(cells);
    }
  }

  std::vector<ResultColumn> columns_;
  std::vector<size_t> widths_;
  std::vector<std::vector<std::string>> pending_;
  int64_t row_count_ = 0;
  bool has_header_ = false;
};

}  // namespace

std::unique_ptr<engine::ResultSink> MakeResultPrinter(std::string_view format,
                                                      std::function<void(std::string_view)> write) {
  if (format == "csv") {
    return std::make_unique<CsvPrinter>(std::move(write));
  }
  if (format == "json") {
    return std::make_unique<JsonPrinter>(std::move(write));
  }
  return std::make_unique<TablePrinter>(std::move(write));
}

}  // namespace silt::cli
