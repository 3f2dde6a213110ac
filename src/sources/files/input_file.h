#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "sources/files/options.h"
#include "sources/files/scratch_file.h"
#include "sources/records/faults.h"

namespace silt::sources::files {

using FileError = Unreadable;

// A file of a batch. Only the bytes that it had when it was listed are read.
struct InputFile {
  std::string path;  // From the source's root.
  storage::FileInfo info;
  Format format = Format::kJson;
  // What earlier batches have loaded, if the file has grown since.
  int64_t lines_loaded = 0;
  int64_t bytes_loaded = 0;
  Digest digest_listed;  // Of all its bytes, from the pass that found the loaded ones unchanged.
  bool can_skip_loaded = false;  // See LoadedFile::kEndsWhole.
  // Whether it has been loaded before, and is only read again beside a file that has changed.
  bool is_companion = false;

  // What is read in its place: a member of an archive, a sheet as CSV, or XML as JSON.
  std::shared_ptr<const ScratchFile> stand_in;
  size_t sheet_width = 0;  // The stand-in leaves out the empty cells at the end of a row.
  schema::Schema stated;   // The types of a Parquet file whose stand-in is JSON.
  // Why it is known that it cannot be read. Empty if it has vanished.
  std::optional<std::string> fault;

  bool is_in_place() const { return !stand_in && !fault; }
  int64_t size_to_read() const { return stand_in ? stand_in->size_bytes() : info.size_bytes; }

  // The key=value folders on its path. Nothing stands for NULL.
  std::vector<std::pair<std::string, std::optional<std::string>>> FolderValues() const;
};

// What reading a file has shown.
struct FileOutcome {
  Digest digest;
  int64_t lines = 0;        // Those that need not be read again if the file grows.
  bool ends_open = false;   // Whether a row was loaded from a last line without a line break.
  bool ends_whole = false;  // See LoadedFile::kEndsWhole.
  bool is_unreadable = false;
  bool has_vanished = false;
};

// Where a source's files are.
struct Landing {
  storage::Storage& storage;
  std::string root;
  std::string project_folder;
  bool files_may_grow = true;  // Whether it does no harm to read only a file's start.

  std::string Locate(std::string_view path) const;
  // As messages name it.
  std::string Show(std::string_view path) const;
  // Of the file's first `size_bytes`.
  Digest Hash(std::string_view path, int64_t size_bytes) const;
  // The same in one pass, if its first `start_bytes` have the digest `start`.
  std::optional<Digest> HashIfStartsAs(std::string_view path, int64_t size_bytes,
                                       int64_t start_bytes, const Digest& start) const;
  // Fails unless the file still starts with the bytes that were listed, as far as can be told.
  std::unique_ptr<storage::ReadableFile> Open(const InputFile& file) const;
  // Of a file that has been read by other means than Open. Fails unless it is still as listed.
  Digest HashUnchanged(const InputFile& file) const;
  // Has the model start over from a new listing.
  [[noreturn]] void FailAsChanged(const InputFile& file) const;
};

}  // namespace silt::sources::files
