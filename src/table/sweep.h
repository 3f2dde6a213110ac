#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "table/garbage.h"

namespace silt::table {

// Deletes the files that only those versions had which have just left the log. It learns them from
// the expiring commits, so its cost follows the garbage. Once in each retention time it also lists
// the folder, for what crashes and other programs' cleaning have left.
class Sweep {
 public:
  Sweep(engine::Session& session, lake::SnapshotPtr latest);

  // Whether the table is the project's own, so that all who read its history are known.
  bool is_allowed() const;
  // See lake::BeforeExpiry.
  void NoteExpiring(int64_t first, int64_t kept_from);
  // To be called once those versions are gone.
  void Run();

 private:
  // What one sweep leaves for the next, in a file whose loss only causes a listing.
  struct Note {
    int64_t seen = 0;            // The version up to which commits have been read.
    std::set<int64_t> restores;  // Those among them that may have brought old files back.
    int64_t listed_ms = 0;
  };

  std::string NotePath() const;
  Note ReadNote() const;
  FileReferences FindReferences(Note& note) const;
  std::vector<std::string> ExpiredState(const Note& note) const;
  bool AddListed(const FileReferences& references, std::set<std::string>& garbage) const;

  engine::Session& session_;
  lake::SnapshotPtr latest_;
  lake::TablePtr table_;
  int64_t retention_ms_;
  int64_t kept_from_ = 0;
  std::set<std::string> expired_files_;
  std::set<int64_t> expired_records_;
};

}  // namespace silt::table
