#include "storage/objects/transfer.h"

#include <cstring>
#include <deque>
#include <future>

#include "base/parallel.h"
#include "base/units.h"

namespace silt::storage::objects {
namespace {

class ObjectReader final : public ReadableFile {
 public:
  // One request tells the size, and brings all of a small object.
  ObjectReader(Client& client, std::string key) : client_(client), key_(std::move(key)) {
    Download start = client.Get(key_, {0, kLeastFetchBytes});
    info_ = InfoOf(start.object);
    window_ = std::make_shared<Window>(0, std::move(start.bytes), 0);
  }

  const FileInfo& info() const override { return info_; }

  void Read(int64_t offset, char* buffer, size_t size) const override {
    const int64_t end = offset + static_cast<int64_t>(size);
    if (end > info_.size_bytes) {
      throw StorageError("cannot read {}: it ends early, at byte {}", client_.UrlOf(key_),
                         info_.size_bytes);
    }
    std::unique_lock lock(mutex_);
    std::shared_ptr<const Window> window = window_;
    lock.unlock();
    const bool goes_on = offset >= window->offset && offset <= window->end();
    if (goes_on) {
      const int64_t held = std::min(end, window->end()) - offset;
      window->bytes.copy(buffer, held, offset - window->offset);
      buffer += held;
      offset += held;
    }
    if (offset == end) {
      return;
    }
    // It reads as far ahead as the reader has come without a jump.
    const int64_t run_start = goes_on ? window->run_start : offset;
    const int64_t ahead = std::clamp(offset - run_start, kLeastFetchBytes, kMostAheadBytes);
    if (end - offset >= ahead) {
      Fetch(offset, buffer, end - offset);
      window = std::make_shared<Window>(end, "", run_start);
    } else {
      std::string bytes(std::min(ahead, info_.size_bytes - offset), '\0');
      Fetch(offset, bytes.data(), std::ssize(bytes));
      bytes.copy(buffer, end - offset);
      window = std::make_shared<Window>(offset, std::move(bytes), run_start);
    }
    lock.lock();
    window_ = std::move(window);
  }

 protected:
  int64_t GapBytes() const override { return kLeastFetchBytes / 2; }

  void ReadRuns(std::span<const ByteRange> runs, char* buffer) const override {
    constexpr size_t kMostRequests = 16;
    std::vector<char*> targets;
    for (const ByteRange& run : runs) {
      targets.push_back(std::exchange(buffer, buffer + run.size));
    }
    ForEachAtOnce(
        runs.size(), [&](size_t i) { Fetch(runs[i].offset, targets[i], runs[i].size); },
        kMostRequests);
  }

 private:
  static constexpr int64_t kLeastFetchBytes = kMebibyte / 4;
  static constexpr int64_t kPieceBytes = 8 * kMebibyte;
  static constexpr int64_t kMostAheadBytes = 4 * kPieceBytes;

  struct Window {
    int64_t offset;
    std::string bytes;
    int64_t run_start;

    int64_t end() const { return offset + std::ssize(bytes); }
  };

  void Fetch(int64_t offset, char* buffer, int64_t size) const {
    ForEachAtOnce((size + kPieceBytes - 1) / kPieceBytes, [&](size_t index) {
      const int64_t start = static_cast<int64_t>(index) * kPieceBytes;
      const int64_t length = std::min(kPieceBytes, size - start);
      const Download piece = client_.Get(key_, {offset + start, length});
      if (InfoOf(piece.object).stamp != info_.stamp || std::ssize(piece.bytes) != length) {
        throw StorageError("{} was changed while it was being read. Run again.",
                           client_.UrlOf(key_));
      }
      piece.bytes.copy(buffer + start, length);
    });
  }

  Client& client_;
  std::string key_;
  FileInfo info_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Window> window_;
};

class ObjectWriter final : public WritableFile {
 public:
  ObjectWriter(Client& client, std::string key) : client_(client), key_(std::move(key)) {}
  ObjectWriter(const ObjectWriter&) = delete;
  ObjectWriter& operator=(const ObjectWriter&) = delete;

  ~ObjectWriter() override {
    under_way_.clear();
    if (upload_) {
      client_.Send(
          "write", key_, [&](Bucket& bucket) { bucket.AbortUpload(key_, *upload_); },
          [](const RequestError& /*error*/) { return true; });
    }
  }

  void Append(std::string_view bytes) override {
    size_bytes_ += std::ssize(bytes);
    while (!bytes.empty()) {
      if (buffer_.size() == PartBytes()) {
        SendPart();
      }
      const size_t taken = std::min(bytes.size(), PartBytes() - buffer_.size());
      buffer_.append(bytes.substr(0, taken));
      bytes.remove_prefix(taken);
    }
  }

  void Finish() override {
    if (!upload_) {
      client_.Put(key_, buffer_);
      return;
    }
    const std::string upload = *upload_;
    SendPart();
    Await(0);
    client_.Send(
        "write", key_, [&](Bucket& bucket) { bucket.FinishUpload(key_, upload, parts_); },
        [&](const RequestError& error) {
          // A try whose reply was lost has used the upload up.
          return error.code == "NoSuchUpload" &&
                 client_.Get(key_, {0, 1}).object.size_bytes == size_bytes_;
        });
    upload_.reset();
  }

 private:
  // S3 takes 10,000 parts of at least 5 MiB, so they grow in a very large object.
  size_t PartBytes() const { return 8 * kMebibyte << ((parts_.size() + under_way_.size()) / 2000); }

  void SendPart() {
    constexpr size_t kMostUnderWay = 3;
    if (!upload_) {
      client_.Send("write", key_, [&](Bucket& bucket) { upload_ = bucket.BeginUpload(key_); });
    }
    Await(kMostUnderWay - 1);
    const int number = static_cast<int>(parts_.size() + under_way_.size()) + 1;
    under_way_.push_back(std::async(
        std::launch::async,
        [this, number, upload = upload_.value_or(""), bytes = std::exchange(buffer_, {})] {
          std::string part;
          client_.Send("write", key_,
                       [&](Bucket& bucket) { part = bucket.PutPart(key_, upload, number, bytes); });
          return part;
        }));
  }

  // Throws again on every later call, so that no object is finished with a part missing.
  void Await(size_t left) {
    for (; under_way_.size() > left; under_way_.pop_front()) {
      parts_.push_back(under_way_.front().get());
    }
  }

  Client& client_;
  std::string key_;
  std::string buffer_;
  int64_t size_bytes_ = 0;
  std::optional<std::string> upload_;
  std::vector<std::string> parts_;
  std::deque<std::shared_future<std::string>> under_way_;
};

}  // namespace

std::unique_ptr<ReadableFile> OpenObject(Client& client, const std::string& key) {
  return std::make_unique<ObjectReader>(client, key);
}

std::unique_ptr<WritableFile> CreateObject(Client& client, const std::string& key) {
  return std::make_unique<ObjectWriter>(client, key);
}

}  // namespace silt::storage::objects
