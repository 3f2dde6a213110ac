#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/databases/client.h"

namespace silt::sources::databases {

// The values of a cursor's columns, as the client's ValueOf gives them. It may lack the last ones.
using CursorValue = std::vector<std::string>;

// A cursor's columns in SQL, and the order of its values.
class Cursor {
 public:
  Cursor(Client& client, const Origin& origin, Columns columns)
      : client_(client), origin_(origin), columns_(std::move(columns)) {}

  const Columns& columns() const { return columns_; }
  std::string IsNull() const;
  // `comparison` is one of >, >=, < and <=. Every row passes it if `value` is empty.
  std::string Compare(std::string_view comparison, const CursorValue& value) const;
  // What follows a list of columns to give the rows that meet the condition, the greatest first.
  std::string Descending(const std::string& condition) const;
  // Nothing if no row with a finite cursor meets the condition.
  std::optional<CursorValue> Greatest(const std::string& condition) const;

  // The first column's value in microseconds, if it is a time, and as a whole number, if it is one.
  std::optional<int64_t> AsTime(const CursorValue& value) const;
  static std::optional<int64_t> AsCount(const CursorValue& value);
  // That time, spelled like `model`.
  CursorValue FromTime(int64_t micros, const CursorValue& model) const;

 private:
  std::string Rows(const std::string& condition, const CursorValue& model) const;
  std::optional<CursorValue> First(const std::string& condition, const CursorValue& model) const;
  // SQL that sorts rightly, for the column or for a literal. `model` is a value of the column.
  std::string Ordered(size_t index, const CursorValue& model, bool is_literal) const;
  bool IsReordered(size_t index, const CursorValue& model) const;

  Client& client_;
  const Origin& origin_;
  Columns columns_;
};

}  // namespace silt::sources::databases
