#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "table/change.h"

// How far a model has got. The record becomes current in the same commit as the rows that it
// accounts for. docs/storage-format.md gives the format.
namespace silt::table {

inline constexpr int kStateFormat = 1;
// The application whose version, in a table's commits, is the id of the progress record.
inline constexpr const char* kProgressAppId = "silt";

// A commit has this parameter if its record only takes the place of one since which another program
// has changed the table.
inline constexpr const char* kChangedByOthersParameter = "changedByOthers";

// What a kind keeps from batch to batch.
struct KindState {
  Json marks;
  std::map<std::string, std::vector<std::string>> segments;  // Lists for StateRows, by name.
};

struct Progress {
  int64_t id = 0;          // The version in the commit's txn action, or 0 before the first.
  std::string build_id;    // Changes when the table is rebuilt from scratch.
  std::string definition;  // A digest of the model's definition.
  Json inputs;             // What a model that reads its inputs whole last saw of them.
  std::string source_type;
  Json source;  // The source's own marks.
  std::vector<std::string> state_files;
  std::string kind_name;
  KindState kind;
  KindState waiting;  // The rows of the source that wait for another table.
  Json key_types;     // Of the source's columns that a key spells out.
  // For each Parquet segment its size and, unless it is large, its digest. Other state files hold
  // their own checksums.
  std::map<std::string, Json> seals;
  Json parts;     // Digests of the parts of the definition.
  Json schedule;  // Finished intervals, and when the model ran.
  // How many backfills have reached the table, and what run/planning/upstream_changes.h tells its
  // dependants.
  int64_t restatements = 0;
  Json lineage;
  Json function;  // What a Python model keeps.
  Json logic;     // See run/planning/logic.h.
  // When a batch last changed rows, or else when the first one was committed.
  std::optional<int64_t> fed_micros;

  int64_t batch() const;
  std::vector<std::string> AllFiles() const;
  // Visits each lake::Cursor that it holds, whichever of its parts keeps that.
  void ForEachCursor(const std::function<void(Json& cursor)>& visit);

  // Its record, but for the checksum. The id is no part of that.
  Json ToJson() const;
  static Progress FromJson(const Json& record);
};

// As of `version`, or nothing if no model has committed to the table. Throws if the record is
// damaged or of a newer format, since starting afresh would repeat rows.
std::optional<Progress> ReadProgress(const lake::TablePtr& table, int64_t version);
// Throws if a segment is missing or is not as it was written.
void CheckSeals(const lake::TablePtr& table, const Progress& progress);
// Whether a model made this commit, with a record of its own.
bool HasProgress(const lake::Commit& commit);
// Whether another program has changed the rows or the columns since a model last committed.
bool WasChangedByOthers(const lake::TablePtr& table, int64_t known_version = -1);
// The oldest version that the log must have for that to be told of `version`.
int64_t OldestToTellChanges(const lake::TablePtr& table, int64_t version);
// For a table without a log. Throws if its records show that it has had one.
void CheckNeverLoaded(const lake::TablePtr& table);

// The number of the batch that has the record with this id.
int64_t BatchOf(int64_t progress_id);
// Progress::id at that version.
int64_t ProgressId(const lake::Snapshot& snapshot);
// The number of the last batch at that version, or 0.
int64_t BatchAt(const lake::TablePtr& table, int64_t version);
// The number, counted from 1, of the batch that the change would commit.
int64_t NextBatch(const Change& change);
// Throws lake::ConflictError unless the change starts from the record with this id.
void ExpectProgress(const Change& change, int64_t id);
// Makes the record a part of the change, and gives it a new id for this batch.
void WriteProgress(Change& change, Progress& progress, int64_t batch_number);
// To be called once such a change has made the table.
void NoteFirstCommit(const lake::TablePtr& table);
// Until then, it may have the records of any number of batches.
void NoteStagedFirstLoad(const lake::TablePtr& table);

// Immutable files for state that is too large for the record, which lists their names.
std::string WriteStateFile(Change& change, std::string_view ending, std::string_view bytes);
// For one that the caller writes. Returns its location.
std::string ReserveStateFile(Change& change, std::string_view ending, std::string& name);
std::string StateFilePath(const lake::TablePtr& table, const std::string& name);

// The records and state files that were written before `cutoff_ms` and that no version since needs,
// nor any from `oldest_in_use` on.
std::vector<std::string> StaleProgressFiles(const lake::Snapshot& latest, int64_t cutoff_ms,
                                            int64_t oldest_in_use);

// The records with the ids `expired` and their state files, but for what those in `kept` need.
std::vector<std::string> FilesOnlyOfRecords(const lake::TablePtr& table,
                                            const std::set<int64_t>& expired,
                                            const std::set<int64_t>& kept);
// Where the record and its state files lie.
std::vector<std::string> FilesOfRecord(const lake::TablePtr& table, const Progress& progress);
// All records and state files, whether a commit names them or not.
std::vector<std::string> ListProgressFiles(const lake::TablePtr& table);

}  // namespace silt::table
