#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace silt::sources::files {

// A value in Thrift's compact protocol, in which Parquet writes its footer and page headers. It is
// read without a schema, so that it can be written back with all that it had.
class Thrift {
 public:
  // Takes a struct from the front of `input`, into which the result points. Throws FileError.
  static Thrift Read(std::string_view& input);
  // Whether the struct at the start of `input` has this field among the integers that it begins
  // with.
  static bool StartsWithField(std::string_view input, int id);
  std::string Written() const;

  // A struct's field by its id. One that is absent has no number, bytes or items.
  const Thrift& operator[](int id) const;
  bool Has(int id) const { return (*this)[id].type_ != 0; }
  // Throws FileError if it is absent.
  Thrift& At(int id);
  void Erase(int id);

  int64_t number = 0;  // A boolean is 1 if it is true.
  std::string_view bytes;
  std::vector<Thrift> items;  // Of a list, or the fields of a struct.

 private:
  void ReadValue(std::string_view& input, int depth);
  void ReadFields(std::string_view& input, int depth);
  void Write(std::string& output) const;

  uint8_t type_ = 0;
  uint8_t item_type_ = 0;
  int16_t id_ = 0;
};

}  // namespace silt::sources::files
