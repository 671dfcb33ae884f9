#include "ops/conv/indirection.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

using Entries = std::vector<const std::byte*>;

class Tables {
 public:
  Tables(const ops::Window& window, int64_t height, int64_t width)
      : geometry(ops::resolve_window(window, {1, height, width, 1})),
        indirection(geometry.height, geometry.width),
        image_(static_cast<size_t>(height * width) * kPixelBytes),
        source_{image_.data(), kPixelBytes, &padding_} {}

  Entries compressed() const {
    Entries table(indirection.compressed_size());
    indirection.build_compressed(source_, table.data());
    return table;
  }

  // -1 for padding.
  int64_t pixel(const std::byte* entry) const {
    return entry == &padding_ ? -1 : (entry - image_.data()) / int64_t{kPixelBytes};
  }
  // Pixel numbers, with z for padding.
  std::string spell() const {
    std::string out;
    for (const std::byte* entry : compressed()) {
      out += text(out.empty() ? "" : " ", pixel(entry) < 0 ? "z" : text(pixel(entry)));
    }
    return out;
  }

  ops::WindowGeometry geometry;
  ops::Indirection indirection;

 private:
  static constexpr size_t kPixelBytes = 3;
  std::byte padding_{};
  std::vector<std::byte> image_;
  ops::PixelSource source_;
};

Tables square(int64_t size, const Shape& kernel, int64_t stride, int64_t padding) {
  return {
      {.kernel = kernel, .strides = Shape(2, stride), .padding = Shape(4, padding)}, size, size};
}

TEST(Indirection, NeighbouringWindowsShareColumns) {
  EXPECT_EQ(square(3, {1, 1}, 1, 0).spell(), "0 1 2");
  EXPECT_EQ(square(4, {2, 1}, 2, 0).spell(), "0 4 2 6");
  EXPECT_EQ(square(3, {2, 2}, 1, 1).spell(),
            "z z z 0 z 1 z 2 z z "
            "z z 0 3 1 4 2 5 z z "
            "z z 6 z 7 z 8 z z z");
}

TEST(Indirection, DilatedWindowsShareNoColumns) {
  EXPECT_EQ(Tables({.kernel = {1, 2}, .dilations = {1, 2}}, 1, 5).spell(), "0 2 1 3 2 4");
}

TEST(Indirection, CompressedSizeIgnoresTheHeight) {
  const ops::Window window = {.kernel = {3, 3}, .padding = {1, 1, 1, 1}};
  EXPECT_EQ(Tables(window, 3, 8).indirection.compressed_size(), 90U);
  EXPECT_EQ(Tables(window, 3000, 8).indirection.compressed_size(), 90U);
}

TEST(Indirection, PointsAtEveryCellOfEveryWindow) {
  Random random(1);
  const auto pair = [&](int64_t low, int64_t high) {
    return Shape{random_int(random, low, high), random_int(random, low, high)};
  };
  for (int round = 0; round < 300; ++round) {
    ops::Window window = {pair(1, 4), pair(1, 3), pair(1, 2), pair(0, 5)};
    for (const int64_t end : pair(0, 5)) window.padding.push_back(end);
    const Tables tables(window, random_int(random, 7, 16), random_int(random, 7, 9));
    const Entries table = tables.compressed();
    const ops::WindowAxis& height = tables.geometry.height;
    const ops::WindowAxis& width = tables.geometry.width;
    for (int64_t i = 0; i < height.output * width.output; ++i) {
      const auto row = tables.indirection.compressed_row(i / width.output);
      size_t entry = row.first_entry +
                     static_cast<size_t>(i % width.output) * tables.indirection.window_stride();
      for (int64_t tap = 0; tap < height.kernel * width.kernel; ++tap, ++entry) {
        const int64_t y = i / width.output * window.strides[0] +
                          tap % height.kernel * window.dilations[0] - window.padding[0];
        const int64_t x = i % width.output * window.strides[1] +
                          tap / height.kernel * window.dilations[1] - window.padding[1];
        const bool is_inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
        const int64_t pixel = tables.pixel(table.at(entry));
        ASSERT_EQ(pixel < 0 ? pixel : pixel + static_cast<int64_t>(row.pixel_offset),
                  is_inside ? y * width.input + x : -1);
      }
    }
  }
}

}  // namespace
}  // namespace lowbit::test
