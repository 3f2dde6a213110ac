#pragma once

#include "engine/database.h"

// Internal to the engine.
namespace silt::engine {

// One statement's result, with its failures turned into silt's exceptions.
class Result {
 public:
  Result(Database& database, std::string_view sql, bool streams, bool spills = false)
      : database_(database), sql_(sql), respelled_(database.Begin(sql)) {
    if (streams || spills) {
      duckdb::QueryParameters parameters(streams);
      parameters.memory_type =
          spills ? duckdb::QueryResultMemoryType::BUFFER_MANAGED : parameters.memory_type;
      result_ = database.connection().SendQuery(respelled_, parameters);
    } else {
      result_ = database.connection().Query(respelled_);
    }
    if (result_->HasError()) {
      database_.Fail(result_->GetErrorObject(), sql_, respelled_);
    }
  }

  const duckdb::QueryResult* operator->() const { return result_.get(); }
  bool has_rows() const {
    return result_->properties.return_type == duckdb::StatementReturnType::QUERY_RESULT;
  }

  // Unless it streams.
  std::shared_ptr<duckdb::ColumnDataCollection> TakeRows() {
    return std::shared_ptr<duckdb::ColumnDataCollection>(
        result_->Cast<duckdb::MaterializedQueryResult>().TakeCollection().release());
  }

  void ForEachChunk(const std::function<void(duckdb::DataChunk&)>& visit) {
    while (true) {
      duckdb::unique_ptr<duckdb::DataChunk> chunk;
      duckdb::ErrorData error;
      if (!result_->TryFetch(chunk, error)) {
        database_.Fail(error, sql_, respelled_);
      }
      if (!chunk || chunk->size() == 0) {
        return;
      }
      visit(*chunk);
    }
  }

 private:
  Database& database_;
  std::string_view sql_;
  std::string respelled_;
  duckdb::unique_ptr<duckdb::QueryResult> result_;
};

// Users expect rows in the order of their files. silt's own queries run faster without that.
class OrderKept {
 public:
  explicit OrderKept(Database& database) : config_(database.instance().config) { Set(true); }
  OrderKept(const OrderKept&) = delete;
  OrderKept& operator=(const OrderKept&) = delete;
  ~OrderKept() { Set(false); }

 private:
  void Set(bool kept) { config_.SetOptionByName("preserve_insertion_order", kept); }
  duckdb::DBConfig& config_;
};

}  // namespace silt::engine
