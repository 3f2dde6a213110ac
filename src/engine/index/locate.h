#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/session.h"

// Finds a few rows of a large table, at a cost that follows their number. Each call reads an index
// for the files that have one, and scans the rest. Indexes are caches: whether they are there, and
// whole, changes no result.
namespace silt::engine {

struct Lookup {
  std::vector<std::string> keys;  // Columns of the table.
  std::string wanted;             // A query with a column for each key. NULL finds NULL.
  int64_t wanted_count = 0;
  // The other columns that the caller reads. Nothing stands for all of them, and for `_metadata`.
  std::optional<std::vector<std::string>> columns = std::vector<std::string>();
  // Whether an index may hold copies of any number of them, and not just of a few.
  bool copies_all = false;
  // Whether the lookup is known to come again. Else only its second time leads to an index.
  bool recurs = true;
};

// At least those rows of the scan that have a wanted key, so the caller still joins. It has the
// keys, the columns, kFileColumn and kRowColumn, which must be read by name.
Relation Locate(Session& session, ScanSpec spec, const Lookup& lookup);

// The rows of the scan, whose files may have ScanFile::only_rows. It has these columns, kFileColumn
// and kRowColumn, which must be read by name.
Relation Fetch(Session& session, ScanSpec spec, const std::vector<std::string>& columns);

// The same with kDigestColumn for the columns, which is their RowDigestSql. Nothing if the rows lie
// so close together that the columns themselves are cheap to read.
inline constexpr const char* kDigestColumn = "__silt_digest";
std::optional<Relation> FetchDigests(Session& session, const ScanSpec& spec,
                                     const std::vector<std::string>& columns);
// 64 bits that are equal where these values, of the same types, are not distinct.
std::string RowDigestSql(const std::vector<std::string>& values);

// False for files too small to be worth an index, whatever is looked up.
bool MayHaveIndex(const ScanSpec& spec);
// Whether a lookup of so many keys among so many rows would use an index.
bool IndexPays(double keys, double rows);

// Whether the session's lookups have scanned files that are worth an index.
bool AreIndexesDue(Session& session);
// Builds those indexes. It only warns of a failure.
void BuildDueIndexes(Session& session);

// The index files of the table that are damaged, or that hold rows of a file with one of these
// names.
std::vector<std::string> IndexesOfFiles(Session& session, const lake::Table& table,
                                        const std::set<std::string, std::less<>>& names);
// Deletes all of the table's indexes. Lookups build them again where they pay.
void RemoveIndexes(Session& session, const lake::Table& table);

}  // namespace silt::engine
