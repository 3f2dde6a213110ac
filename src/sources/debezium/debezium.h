#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sources/records/options.h"

// The option `envelope`, for the sources that read records: the change events of Debezium, AWS DMS
// and Oracle GoldenGate.
namespace silt::sources::debezium {

// `names` and the options that belong to the envelope.
std::vector<std::string> WithOptionNames(std::vector<std::string> names);

// Null if the clause asks for none. Throws UsageError.
std::shared_ptr<const records::Envelope> ReadEnvelope(const project::Clause& clause,
                                                      const Consumer& consumer);

// `source`, which reads its records with that envelope, as one of change rows.
std::unique_ptr<Source> Unwrap(std::unique_ptr<Source> source, const project::Clause& clause,
                               const Consumer& consumer);

}  // namespace silt::sources::debezium
