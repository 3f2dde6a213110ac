#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sources/files/text_stream.h"

// An object that is too long for a record, but only because of its lists, as {"Records": [...]} is.
namespace silt::sources::files {

// Takes such an object apart as its text comes.
class WrapperScanner {
 public:
  // Is called with each element of the lists that lie in no other list, which are counted from 0.
  using Visitor = std::function<void(size_t list, std::string_view element)>;

  explicit WrapperScanner(Visitor visit = nullptr) : visit_(std::move(visit)) {}

  // Returns how much of the text it has used, which is all unless it is done or has failed.
  size_t Feed(std::string_view text);
  bool is_done() const { return is_done_; }
  // Whether it has met an element, or a text between the lists, that is too long itself.
  bool has_failed() const { return has_failed_; }
  int64_t line_breaks() const { return line_breaks_; }
  // The object's text around the contents of those lists.
  const std::vector<std::string>& frame() const { return frame_; }

 private:
  void Take(char c);

  Visitor visit_;
  std::vector<std::string> frame_ = {""};
  size_t frame_bytes_ = 0;
  std::string element_;
  int64_t depth_ = 0;
  int64_t list_depth_ = 0;  // 0 outside the lists.
  int64_t line_breaks_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  bool is_done_ = false;
  bool has_failed_ = false;
};

// Gives such objects of a file as several records. Each has the whole frame, and each element is in
// one of them. It reads the file a second time, since the frame is known only at the object's end.
class WrapperSlicer {
 public:
  WrapperSlicer(const Landing& landing, const InputFile& file, const Options& options)
      : stream_(landing, file, options.encoding) {}

  // For the object at `position` of the file's text, which lies behind the last one.
  void Begin(int64_t position, std::vector<std::string> frame);
  // Nothing once the object has been given.
  std::optional<std::string> Next();

 private:
  void Refill();

  TextStream stream_;
  std::string text_;
  std::vector<std::string> frame_;
  std::vector<std::string> lists_;
  size_t listed_bytes_ = 0;
  std::optional<WrapperScanner> scanner_;
};

}  // namespace silt::sources::files
