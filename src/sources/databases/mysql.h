#pragma once

#include <cstdint>
#include <memory>

#include "sources/databases/client.h"
#include "sources/databases/mysql_tls.h"

namespace silt::sources::databases {

class MysqlError : public Error {
 public:
  MysqlError(std::string_view message, unsigned code) : Error("{}", message), number(code) {}
  unsigned number;
};

// A column's type as the protocol and the binary log give it.
struct MysqlType {
  enum Code : uint8_t {
    kTiny = 1,
    kShort = 2,
    kLong = 3,
    kFloat = 4,
    kDouble = 5,
    kTimestamp = 7,
    kLongLong = 8,
    kInt24 = 9,
    kDate = 10,
    kTime = 11,
    kDateTime = 12,
    kYear = 13,
    kVarchar = 15,
    kBit = 16,
    kTimestamp2 = 17,
    kDateTime2 = 18,
    kTime2 = 19,
    kVector = 242,
    kJson = 245,
    kDecimal = 246,
    kEnum = 247,
    kSet = 248,
    kBlob = 252,
    kVarString = 253,
    kString = 254,
    kGeometry = 255,
  };
  static constexpr uint64_t kBinaryCollation = 63;

  uint8_t code = 0;
  bool is_unsigned = false;
  // A decimal's digits, or the most bytes of a string.
  int size = 0;
  // A decimal's or a time's digits after the point, or the bytes that hold a length.
  int scale = 0;
  uint64_t collation = 0;

  schema::DataType Stored() const;
};

class Mysql final : public Client {
 public:
  explicit Mysql(project::Address address);

  Product product() const override { return Product::kMysql; }
  const std::string& name() const override { return address_.name; }
  std::string QuoteName(const std::string& name) override { return Quoted(name, '`'); }
  std::string QuoteValue(const Column& column, const std::string& text) override;
  std::string ValueOf(const Column& column) override;
  std::optional<std::string> InOrder(const Column& column, const std::string& value,
                                     bool is_literal) override;
  std::string IsNull(const Column& column) override;
  std::vector<engine::Row> Query(const std::string& sql) override;
  void BeginSnapshot() override;
  std::vector<project::ListedTable> ListTables() override;
  Origin DescribeTable(const std::vector<std::string>& name) override;
  Origin DescribeQuery(const std::string& query, bool needs_utc) override;
  Spool::Fetch Stream(const Columns& columns, const std::string& rest) override;
  std::optional<std::vector<std::string>> OpenTransactions() override;
  ServerClock ReadClock() override;
  std::optional<Counter> CounterOf(const Origin& origin, const Column& column) override;

  // For a statement that has a new name from some version on.
  std::vector<engine::Row> QueryEither(const char* newer, const char* older);

  static std::string Literal(const std::string& text);
  static std::string HexOf(std::string_view bytes);
  // A condition on information_schema, for a database and a name.
  static std::string IsTable(const std::vector<std::string>& table);

  // Asks for the binary log from this position to its present end.
  void RequestLog(const std::string& file, uint32_t offset);
  // The next event, which is valid until the next call. Nothing at the end.
  std::optional<std::string_view> NextEvent();

 private:
  bool Open(TlsMode mode);
  [[noreturn]] void Fail() const;
  void Send(const std::string& sql) const;
  Columns ColumnsOf(const std::string& query);
  std::vector<std::vector<std::string>> UniqueKeysOf(const Origin& origin);

  project::Address address_;
  std::shared_ptr<st_mysql> connection_;
  std::map<std::string, uint8_t> codes_;  // Of the columns that have been described.
  std::string counted_column_;
  bool has_server_zone_ = false;
};

}  // namespace silt::sources::databases
