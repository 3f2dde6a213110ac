#include "sources/files/json_wrapper.h"

#include "base/strings.h"
#include "sources/records/parser.h"

namespace silt::sources::files {

size_t WrapperScanner::Feed(std::string_view text) {
  size_t used = 0;
  while (used < text.size() && !is_done_ && !has_failed_) {
    Take(text[used++]);
    has_failed_ = has_failed_ || frame_bytes_ + element_.size() > records::kMostRecordBytes;
  }
  return used;
}

void WrapperScanner::Take(char c) {
  line_breaks_ += c == '\n' ? 1 : 0;
  if (!is_in_string_ && list_depth_ > 0 && depth_ == list_depth_ && (c == ',' || c == ']')) {
    if (visit_ && !Trim(element_).empty()) {
      visit_(frame_.size() - 1, element_);
    }
    element_.clear();
    if (c == ',') {
      return;
    }
    list_depth_ = 0;
    frame_.emplace_back();
  }
  (list_depth_ > 0 ? element_ : frame_.back()) += c;
  frame_bytes_ += list_depth_ > 0 ? 0 : 1;
  if (is_in_string_) {
    is_in_string_ = is_escaped_ || c != '"';
    is_escaped_ = !is_escaped_ && c == '\\';
  } else if (c == '{' || c == '[') {
    ++depth_;
    list_depth_ = list_depth_ == 0 && c == '[' ? depth_ : list_depth_;
  } else if (c == '}' || c == ']') {
    has_failed_ = --depth_ < list_depth_;
    is_done_ = depth_ == 0;
  } else {
    is_in_string_ = c == '"';
  }
}

void WrapperSlicer::Refill() {
  constexpr size_t kPieceBytes = 1 << 16;
  if (!stream_.Append(text_, kPieceBytes)) {
    throw FileError("it was changed while it was being read");
  }
}

void WrapperSlicer::Begin(int64_t position, std::vector<std::string> frame) {
  while (stream_.position() <= position) {
    text_.clear();
    Refill();
  }
  text_.erase(0, text_.size() - (stream_.position() - position));
  frame_ = std::move(frame);
  lists_.assign(frame_.size(), "");
  scanner_.emplace([this](size_t list, std::string_view element) {
    std::string& elements = lists_.at(list);
    elements.append(elements.empty() ? "" : ",").append(element);
    listed_bytes_ += element.size() + 1;
  });
}

std::optional<std::string> WrapperSlicer::Next() {
  constexpr size_t kSliceBytes = 1 << 19;
  while (scanner_ && listed_bytes_ < kSliceBytes) {
    if (text_.empty()) {
      Refill();
    }
    text_.erase(0, scanner_->Feed(text_));
    if (scanner_->is_done() || scanner_->has_failed()) {
      scanner_.reset();
    }
  }
  if (std::exchange(listed_bytes_, 0) == 0) {
    return std::nullopt;
  }
  std::string slice;
  for (size_t i = 0; i < frame_.size(); ++i) {
    slice.append(frame_[i]).append(std::exchange(lists_[i], ""));
  }
  return slice;
}

}  // namespace silt::sources::files
