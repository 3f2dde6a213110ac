#pragma once

#include <map>
#include <string>

#include "sources/files/input_file.h"

namespace silt::sources::files {

// Turns the elements that `row_tag` names into lines of JSON. An attribute `a` becomes the field
// `_a`, and the text beside attributes or elements the field `_VALUE`.
class XmlRows {
 public:
  // One element does not show whether it is a list of one, or an object with only its text.
  struct Layout {
    bool is_list = false;
    bool is_object = false;
    std::map<std::string, Layout, std::less<>> children;  // By name in lower case.
  };

  XmlRows(const Landing& landing, const Options& options, const schema::Schema& known_columns);

  // All files of a batch are surveyed before one is converted. Both throw FileError.
  void Survey(const InputFile& file);
  void Convert(const InputFile& file, ScratchFile& json);

 private:
  void Read(const InputFile& file, ScratchFile* json);

  const Landing& landing_;
  const Options& options_;
  Layout layout_;
};

}  // namespace silt::sources::files
