// How much two of a detector's boxes overlap.
#pragma once

#include <algorithm>

namespace lowbit::ops {

struct BoxCorners {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return (bottom - top) * (right - left); }
};

/// Intersection over union; zero for boxes without area.
inline float overlap(const BoxCorners& a, const BoxCorners& b) {
  const BoxCorners common{std::max(a.top, b.top), std::max(a.left, b.left),
                          std::min(a.bottom, b.bottom), std::min(a.right, b.right)};
  if (common.bottom <= common.top || common.right <= common.left) return 0;
  return common.area() / (a.area() + b.area() - common.area());
}

}  // namespace lowbit::ops
