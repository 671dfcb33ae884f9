// The digest of a model's file. Reading a large one takes as long as all the rest of a load from
// the cache. So its digest is noted in the folder, where the file system is sure to show a change.
#pragma once

#include <chrono>

#include "cache/folder.h"

namespace lowbit::cache {

/// Takes a note only of a file that has not changed for `least_age`, since that first waits until
/// the file is on the disk.
Digest digest_of_file(const InputFile& file, const Folder& folder, std::chrono::seconds least_age);

}  // namespace lowbit::cache
