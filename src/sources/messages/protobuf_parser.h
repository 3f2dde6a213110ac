#pragma once

#include <memory>

#include "base/protobuf_types.h"
#include "sources/records/parser.h"

namespace silt::sources::messages {

// See WriterSchema::NewParser. The builder's shape must have been told the type's columns.
std::unique_ptr<records::RecordParser> MakeProtobufParser(const ProtobufTypes& types,
                                                          const ProtobufMessage& type,
                                                          records::RowBuilder& builder,
                                                          records::RecordParser& rows);

}  // namespace silt::sources::messages
