#pragma once

namespace lowbit::cache {

/// The release, the compiler and a hash of the library's sources, since packed weights change their
/// form between releases too. cmake/BuildName.cmake writes its definition.
const char* build_name() noexcept;

}  // namespace lowbit::cache
