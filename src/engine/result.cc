#include "engine/result.h"

namespace silt::engine {

Result::Result(Client& client, std::string_view sql, bool streams, bool spills)
    : client_(client), sql_(sql), respelled_(client.Begin(sql)), admission_(client.Admit()) {
  duckdb::Connection& connection = client.connection();
  if (streams) {
    whole_ = connection.Submit(respelled_);
  } else {
    whole_ = connection.Query(respelled_, spills ? duckdb::ChunkFormat::BufferManaged()
                                                 : duckdb::ChunkFormat::InMemory());
  }
  if (streams && !whole_->HasError()) {
    if (whole_->MetadataAvailable() &&
        duckdb::StreamsByDefault(whole_->GetStatementType(), *whole_)) {
      stream_.emplace(std::move(whole_));
      return;
    }
    whole_->Complete();
  }
  admission_.reset();
  if (whole_->HasError()) {
    client_.Fail(whole_->GetErrorObject(), sql_, respelled_);
  }
}

const duckdb::vector<duckdb::LogicalType>& Result::types() const {
  return stream_ ? stream_->GetTypes() : whole_->GetTypes();
}

duckdb::vector<std::string> Result::names() const {
  return duckdb::IdentifiersToStrings(stream_ ? stream_->GetNames() : whole_->GetNames());
}

bool Result::has_rows() const {
  return stream_ ||
         whole_->GetStatementProperties().return_type == duckdb::StatementReturnType::QUERY_RESULT;
}

std::shared_ptr<duckdb::ColumnDataCollection> Result::TakeRows() {
  return std::shared_ptr<duckdb::ColumnDataCollection>(whole_->TakeCollection().release());
}

void Result::ForEachChunk(const std::function<void(duckdb::DataChunk&)>& visit) {
  while (const auto chunk = stream_ ? stream_->Fetch() : whole_->Fetch()) {
    visit(*chunk);
  }
  if (stream_ && stream_->HasError()) {
    client_.Fail(stream_->GetErrorObject(), sql_, respelled_);
  }
}

}  // namespace silt::engine
