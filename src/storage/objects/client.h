#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "storage/objects/bucket.h"
#include "storage/storage.h"

namespace silt::storage::objects {

FileInfo InfoOf(const Object& object);

// A bucket whose requests are tried again while their failure may pass. Calls throw StorageError.
class Client {
 public:
  // `root` is a URL without a path. Loads the vendor's module.
  Client(std::string root, std::map<std::string, std::string> granted);

  // Whether it is one of S3's directory buckets, which list only whole folders, and in no order.
  bool is_directory_bucket() const { return root_.ends_with("--x-s3"); }

  std::string UrlOf(std::string_view key) const;

  // Throws NotFoundError.
  Download Get(const std::string& key, Range range);
  // Visits the pages until `visit` returns false. A directory bucket is asked for all of a folder.
  void List(ListRequest request, const std::function<bool(Page&)>& visit);
  // Returns the new tag, or nothing if the condition was not met. With a condition, `bytes` should
  // be unique, since that is how a try whose reply was lost is told from another writer's.
  std::optional<std::string> Put(const std::string& key, std::string_view bytes,
                                 const Condition& condition = {});
  void Delete(const std::string& key);
  // Returns false if the object has been replaced. Some stores do not check that.
  bool DeleteIfUnchanged(const Object& object);
  // Throws Error if the store lets a put overwrite what it was told not to. It finds out once, with
  // an object beside `key`.
  void CheckMayWrite(const std::string& key);

  // Tries `request` until it succeeds. A failure that `settles` accepts ends the tries too.
  void Send(std::string_view verb, const std::string& key,
            const std::function<void(Bucket&)>& request,
            const std::function<bool(const RequestError&)>& settles = nullptr);

 private:
  [[noreturn]] void Fail(std::string_view verb, const std::string& key,
                         const RequestError& error) const;

  std::string PutOnce(const std::string& key, std::string_view bytes, const Condition& condition);

  std::string root_;
  BucketAddress address_;
  bool is_azure_;
  Bucket* bucket_ = nullptr;
  std::mutex check_mutex_;
  std::optional<bool> heeds_conditions_;
};

}  // namespace silt::storage::objects
