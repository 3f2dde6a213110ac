#include "sources/databases/cdc_batch.h"

#include "base/strings.h"
#include "table/upsert.h"

namespace silt::sources::databases {

bool Covers(const std::vector<std::string>& names, const std::vector<std::string>& key) {
  return std::ranges::all_of(key, std::bind_front(ContainsIgnoreCase, names));
}

std::optional<engine::Relation> CdcBatch::Rows() const {
  if (parts_.empty()) {
    return std::nullopt;
  }
  return session_.Name({Join(parts_, " UNION ALL BY NAME ")}, "source");
}

void CdcBatch::AddRows(const engine::Relation& rows) {
  parts_.push_back(AsChanges("FROM " + rows.sql(), table::kInsert, sequence));
}

void CdcBatch::AddChanges(ChangeBuffer& buffer) {
  const auto rows = ChangeRowsOf(buffer);
  if (!rows) {
    return;
  }
  parts_.push_back("FROM " + *rows);
  AddTruncations(buffer.truncations);
  if (buffer.row_count > 0) {
    changes = rows;
    AddSurvivors(*rows, std::nullopt);
  }
}

void CdcBatch::AddDifferences(const std::string& query, const engine::Relation& snapshot) {
  const std::string rows = Hold(session_.Materialize(query, &row_count.emplace()));
  parts_ = {NoChanges(false), "FROM " + rows};
  AddSurvivors(rows, snapshot.sql());
}

std::optional<int64_t> CdcBatch::LastTruncation() const {
  return truncations.empty() ? std::nullopt : std::optional(truncations.back());
}

bool CdcBatch::IsKeyUnique() const {
  return consumer_.kind.takes_source_key ||
         std::ranges::any_of(columns_.origin().unique_keys,
                             std::bind_front(Covers, consumer_.key_origin));
}

std::string CdcBatch::Hold(engine::Relation relation) {
  return relations_.emplace_back(std::move(relation)).sql();
}

std::string CdcBatch::Offer(const ChangeBuffer::Segment& segment, bool with_left_out) {
  return "FROM " + Hold(columns_.OfferChanges(segment, with_left_out));
}

// The table's columns as they are now come first, also if no row has them yet.
std::string CdcBatch::NoChanges(bool with_left_out) {
  return Offer({columns_.origin().columns, std::make_shared<Spool>(session_)}, with_left_out);
}

void CdcBatch::AddTruncations(const std::vector<int64_t>& sequences) {
  truncations = sequences;
  for (const int64_t each : consumer_.kind.is_keyed() ? std::vector<int64_t>() : truncations) {
    parts_.push_back(fmt::format("SELECT 'truncate' AS {}, {} AS {}", table::kChangeTypeColumn,
                                 each, table::kSequenceColumn));
  }
}

void CdcBatch::AddSurvivors(const std::string& change_rows,
                            const std::optional<std::string>& rows) {
  const std::vector<std::string>& key = consumer_.key_origin;
  if (!consumer_.kind.is_keyed() || consumer_.adds_up || key.empty() || IsKeyUnique() ||
      !Covers(schema::FieldNames(rows ? columns_.layout().columns : loaded_.layout().columns),
              key)) {
    return;
  }
  if (auto survivors = loaded_.Survivors(change_rows, key, LastTruncation(), sequence, rows)) {
    const std::string name = Hold(std::move(*survivors));
    parts_.push_back("FROM " + name);
    *row_count += session_.QueryInteger("SELECT count(*) FROM " + name);
    const int64_t last =
        session_.QueryInteger(fmt::format("SELECT max({}) FROM {}", table::kSequenceColumn, name));
    sequence = std::max(sequence, last + (last % 2));
  }
}

std::optional<std::string> CdcBatch::ChangeRowsOf(ChangeBuffer& buffer) {
  const bool lacks_values = !buffer.left_out_columns.empty();
  std::string query = NoChanges(lacks_values);
  for (const ChangeBuffer::Segment& segment : buffer.segments) {
    query += " UNION ALL BY NAME " + Offer(segment, lacks_values);
  }
  if (!lacks_values) {
    return "(" + query + ")";
  }
  auto complete = loaded_.Complete("(" + query + ")", buffer.left_out_columns);
  if (!complete) {
    buffer.Spoil("the log changes a row whose large values were never loaded");
    return std::nullopt;
  }
  return Hold(std::move(*complete));
}

}  // namespace silt::sources::databases
