#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sources/debezium/event.h"
#include "sources/debezium/settings.h"
#include "sources/records/parser.h"

namespace silt::sources::debezium {

// Makes an event of a padded record. Throws BadRecord.
using EventReader = std::function<Event(std::string_view record)>;

// What ReadEnvelope gives.
class ChangeEnvelope final : public records::Envelope {
 public:
  explicit ChangeEnvelope(Settings settings) : settings_(std::move(settings)) {}

  const Settings& settings() const { return settings_; }

  schema::Schema columns() const override;
  schema::Schema RowColumns(const schema::Schema& stated) const override;
  // For records that are JSON in the producer's format.
  std::unique_ptr<records::RecordParser> NewParser(records::RowBuilder& builder,
                                                   const schema::Schema& stated) const override;
  // For records of any other form. `row_columns` are the rows' types. If it is empty, strings are
  // typed by their text, as cells of CSV are.
  std::unique_ptr<records::RecordParser> NewRowParser(records::RowBuilder& builder,
                                                      const schema::Schema& row_columns,
                                                      EventReader read) const;

 private:
  Settings settings_;
};

}  // namespace silt::sources::debezium
