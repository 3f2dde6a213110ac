#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/storage.h"

namespace silt::storage {

// A folder, a file, or a glob with *, ?, [a-z], {a,b} and **. A folder that it matches brings all
// the files below it.
class Pattern {
 public:
  // Is asked about the name of each file and folder that a wildcard or a folder brings.
  using NameTest = std::function<bool(std::string_view name)>;
  using Visitor = std::function<void(std::string_view path, const FileInfo& info)>;

  // `pattern` is resolved from `base_folder`, in which no character is special. On a disk, a file
  // whose name starts with `ignored_prefix` is matched and admitted by the rest of its name.
  Pattern(Storage& storage, const std::string& base_folder, std::string_view pattern,
          std::string_view ignored_prefix = "");

  // The folder that Find's paths start from.
  const std::string& root() const;
  void Find(const NameTest& admits, const Visitor& visit) const;
  // Changes when a file that matches comes, goes or is written to.
  std::string Fingerprint(const NameTest& admits) const;
  // Whether Find would bring all files of this folder.
  bool Covers(const std::string& folder, const NameTest& admits) const;

 private:
  void LookAtPath() const;
  // Returns whether there is such a file, with the ignored prefix or without.
  bool FindFile(const std::string& path, const Visitor& visit) const;

  Storage& storage_;
  // Whether a plain path is a file or a folder is found out when it is first needed.
  mutable bool is_known_ = false;
  mutable std::string root_;
  mutable std::string single_file_;
  std::string ignored_prefix_;
  // The pattern below the root, once for each choice among {a,b}, split at slashes.
  std::vector<std::vector<std::string>> choices_;
};

}  // namespace silt::storage
