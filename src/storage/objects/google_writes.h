#pragma once

#include "storage/objects/bucket.h"

namespace silt::storage::objects {

// Bucket::Put with a condition, for Google Cloud Storage. Its conditions are on an object's
// generation, and cannot stand in a request that is signed as for S3.
std::string PutToGoogle(const BucketAddress& address, const std::string& key,
                        std::string_view bytes, const Condition& condition);
// Likewise for Bucket::Delete with a tag.
void DeleteFromGoogle(const BucketAddress& address, const std::string& key, const std::string& tag);

}  // namespace silt::storage::objects
