#pragma once

#include "duckdb/main/query_result_stream.hpp"
#include "engine/client.h"

// Internal to the engine.
namespace silt::engine {

// One statement's result, with its failures turned into silt's exceptions.
class Result {
 public:
  Result(Client& client, std::string_view sql, bool streams, bool spills = false);

  const duckdb::vector<duckdb::LogicalType>& types() const;
  duckdb::vector<std::string> names() const;
  bool has_rows() const;

  // Unless it streams.
  std::shared_ptr<duckdb::ColumnDataCollection> TakeRows();
  void ForEachChunk(const std::function<void(duckdb::DataChunk&)>& visit);

 private:
  Client& client_;
  std::string_view sql_;
  std::string respelled_;
  std::shared_ptr<void> admission_;  // Until the statement has ended.
  // It has one of these.
  duckdb::unique_ptr<duckdb::QueryResult> whole_;
  std::optional<duckdb::QueryResultStream<>> stream_;
};

// Users expect rows in the order of their files. silt's own queries run faster without that.
class OrderKept {
 public:
  explicit OrderKept(Client& client) : client_(client) { Set(true); }
  OrderKept(const OrderKept&) = delete;
  OrderKept& operator=(const OrderKept&) = delete;
  ~OrderKept() { Set(false); }

 private:
  void Set(bool kept) { client_.Set<duckdb::PreserveInsertionOrderSetting>(kept); }
  Client& client_;
};

}  // namespace silt::engine
