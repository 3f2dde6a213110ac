#pragma once

#include <set>
#include <string>
#include <vector>

#include "sources/files/input_file.h"

namespace silt::sources::files {

// Makes a delivered file into the files that a batch reads. Those that cannot be read get a fault.
class Unpacker {
 public:
  // `passed_over` gets the paths of the members that are no data.
  Unpacker(engine::Session& session, const Landing& landing, const Options& options,
           std::set<std::string>& passed_over)
      : session_(session), landing_(landing), options_(options), passed_over_(passed_over) {}

  // The members of an archive, a workbook with its stand-in, or else the file as it is.
  std::vector<InputFile> PartsOf(const InputFile& file);
  // Gives a batch's XML files their stand-ins.
  void ConvertXml(std::vector<InputFile>& files, const schema::Schema& known_columns);

 private:
  void AddParts(InputFile file, int depth, Allowance& allowance, std::vector<InputFile>& parts);
  std::vector<InputFile> MembersOf(const InputFile& file, int depth, Allowance& allowance);

  engine::Session& session_;
  const Landing& landing_;
  const Options& options_;
  std::set<std::string>& passed_over_;
};

}  // namespace silt::sources::files
