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
  Tables(const ops::Window& window, int64_t height, int64_t width, size_t tile)
      : geometry(ops::resolve_window(window, {1, height, width, 1})),
        indirection(geometry.height, geometry.width, tile),
        image_(static_cast<size_t>(height * width) * kPixelBytes),
        source_{image_.data(), kPixelBytes, &padding_} {}

  Entries rows(int64_t first, int64_t last) const {
    Entries table(indirection.size());
    indirection.build(source_, first, last, table.data());
    return table;
  }
  Entries full() const { return rows(0, geometry.height.output); }
  Entries compressed() const {
    Entries table(indirection.compressed_size());
    indirection.build_compressed(source_, table.data());
    return table;
  }

  // -1 for padding.
  int64_t pixel(const std::byte* entry) const {
    return entry == &padding_ ? -1 : (entry - image_.data()) / int64_t{kPixelBytes};
  }
  // Pixel numbers, z for padding, and a comma after each row.
  std::string spell(const Entries& table) const {
    std::string out;
    for (size_t i = 0; i < table.size(); ++i) {
      if (i > 0) out += i % indirection.row_step() == 0 ? ", " : " ";
      out += pixel(table[i]) < 0 ? "z" : text(pixel(table[i]));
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

Tables square(int64_t size, const Shape& kernel, int64_t stride, int64_t padding, size_t tile) {
  return {{.kernel = kernel, .strides = Shape(2, stride), .padding = Shape(4, padding)},
          size,
          size,
          tile};
}

std::string full(const Tables& tables) { return tables.spell(tables.full()); }
std::string compressed(const Tables& tables) { return tables.spell(tables.compressed()); }

TEST(Indirection, FullTables) {
  EXPECT_EQ(full(square(3, {1, 1}, 1, 0, 1)), "0 1 2, 3 4 5, 6 7 8");
  EXPECT_EQ(full(square(3, {2, 2}, 1, 0, 4)), "0 3 1 4 2 5, 3 6 4 7 5 8");
  EXPECT_EQ(full(square(3, {1, 1}, 2, 0, 1)), "0 2, 6 8");
  EXPECT_EQ(full(square(4, {2, 2}, 2, 0, 4)), "0 4 1 5 2 6 3 7, 8 12 9 13 10 14 11 15");
  EXPECT_EQ(full(square(4, {2, 1}, 1, 0, 4)),
            "0 4 1 5 2 6 3 7, 4 8 5 9 6 10 7 11, 8 12 9 13 10 14 11 15, 15 15");
  EXPECT_EQ(full(square(4, {1, 2}, 2, 0, 4)), "0 1 2 3, 8 9 10 11, 11 11");
  EXPECT_EQ(full(square(4, {2, 1}, 2, 0, 4)), "0 4 2 6, 8 12 10 14, 14 14");
}

TEST(Indirection, CompressedTables) {
  EXPECT_EQ(compressed(square(3, {1, 1}, 1, 0, 1)), "0 1 2");
  EXPECT_EQ(compressed(square(3, {2, 2}, 1, 1, 4)),
            "z z z 0 z 1 z 2 z z, z z 0 3 1 4 2 5 z z, z z 6 z 7 z 8 z z z");
  EXPECT_EQ(compressed(square(2, {2, 2}, 2, 1, 4)),
            "z z z 0 z 1 z z, z z 2 z 3 z z z, z z 2 z 3 z z z");
  EXPECT_EQ(compressed(square(4, {2, 1}, 2, 0, 4)), "0 4 2 6, 6 6");
}

TEST(Indirection, DilatedWindowsShareNoColumns) {
  EXPECT_EQ(full(Tables({.kernel = {1, 2}, .dilations = {1, 2}}, 1, 5, 2)), "0 2 1 3 2 4");
}

TEST(Indirection, CompressedSizeIgnoresTheHeight) {
  const ops::Window window = {.kernel = {3, 3}, .padding = {1, 1, 1, 1}};
  EXPECT_EQ(Tables(window, 3, 8, 9).indirection.compressed_size(), 90U);
  EXPECT_EQ(Tables(window, 3000, 8, 9).indirection.compressed_size(), 90U);
}

TEST(Indirection, AnyRangeOfRowsBuildsAlone) {
  const Tables tables({.kernel = {3, 2}, .strides = {2, 1}, .padding = {2, 1, 1, 0}}, 9, 4, 8);
  const Entries all = tables.full();
  const int64_t rows = tables.geometry.height.output;
  for (int64_t first = 0; first < rows; ++first) {
    for (int64_t last = first + 1; last <= rows; ++last) {
      const Entries part = tables.rows(first, last);
      for (size_t i = 0; i < all.size(); ++i) {
        const auto row =
            std::min(static_cast<int64_t>(i / tables.indirection.row_step()), rows - 1);
        ASSERT_EQ(part[i], row >= first && row < last ? all[i] : nullptr);
      }
    }
  }
}

TEST(Indirection, CompressedTableDescribesEveryRow) {
  Random random(1);
  const auto pair = [&](int64_t low, int64_t high) {
    return Shape{random_int(random, low, high), random_int(random, low, high)};
  };
  for (int round = 0; round < 300; ++round) {
    ops::Window window = {pair(1, 4), pair(1, 3), pair(1, 2), pair(0, 5)};
    for (const int64_t end : pair(0, 5)) window.padding.push_back(end);
    const Tables tables(window, random_int(random, 7, 16), random_int(random, 7, 9),
                        static_cast<size_t>(window.kernel[0] * window.kernel[1]));
    const Entries all = tables.full();
    const Entries few = tables.compressed();
    const size_t step = tables.indirection.row_step();
    for (size_t i = 0; i < all.size(); ++i) {
      const auto row = tables.indirection.compressed_row(static_cast<int64_t>(i / step));
      const int64_t pixel = tables.pixel(few[row.first_entry + i % step]);
      ASSERT_EQ(pixel < 0 ? pixel : pixel + static_cast<int64_t>(row.pixel_offset),
                tables.pixel(all[i]));
    }
  }
}

}  // namespace
}  // namespace lowbit::test
