#include "ops/image/patches.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/parallel.h"
#include "ops/copy/movement.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

using Point = std::array<int64_t, 3>;

// A window over one image, with the three axes alike.
struct PatchGeometry {
  explicit PatchGeometry(const WindowGeometry& given)
      : axes{given.depth, given.height, given.width},
        taps(element_count(sizes(&WindowAxis::kernel))),
        windows(element_count(sizes(&WindowAxis::output))),
        pixels(element_count(sizes(&WindowAxis::input))) {}

  Point sizes(int64_t WindowAxis::*field) const {
    return {axes[0].*field, axes[1].*field, axes[2].*field};
  }
  /// The coordinates of a row-major index among the taps or the windows.
  Point unravel(int64_t index, int64_t WindowAxis::*field) const {
    const Point size = sizes(field);
    return {index / size[2] / size[1], index / size[2] % size[1], index % size[2]};
  }

  std::array<WindowAxis, 3> axes;
  int64_t taps;
  int64_t windows;
  int64_t pixels;
};

size_t tasks_grain(int64_t elements_each) {
  return ceil_div<size_t>(4096, static_cast<size_t>(std::max<int64_t>(elements_each, 1)));
}

template <typename T>
void sum_plane(const PatchGeometry& geometry, size_t index, const Buffers& buffers) {
  const auto& [depth, height, width] = geometry.axes;
  const auto plane = static_cast<int64_t>(index);
  const T* column =
      static_cast<const T*>(buffers.inputs[0]) + plane * geometry.taps * geometry.windows;
  T* image = static_cast<T*>(buffers.outputs[0]) + plane * geometry.pixels;
  std::fill_n(image, geometry.pixels, T{0});
  for (int64_t t = 0; t < geometry.taps; ++t) {
    const Point tap = geometry.unravel(t, &WindowAxis::kernel);
    for (int64_t row = 0; row < depth.output * height.output; ++row, column += width.output) {
      const int64_t z = depth.cell(row / height.output, tap[0]);
      const int64_t y = height.cell(row % height.output, tap[1]);
      if (!depth.holds(z) || !height.holds(y)) continue;
      T* line = image + (z * height.input + y) * width.input;
      for (int64_t x = 0; x < width.output; ++x) {
        if (const int64_t cell = width.cell(x, tap[2]); width.holds(cell)) line[cell] += column[x];
      }
    }
  }
}

// The pixels around a position that lie inside the image, with their weights.
struct Corners {
  /// Moves on to the next axis.
  void split(double position, int64_t size) {
    const Corners before = *this;
    count = 0;
    const bool is_near = position > -1 && position < static_cast<double>(size);  // NaN is not.
    if (!is_near) return;
    const double floor = std::floor(position);
    for (const int side : {0, 1}) {
      const int64_t cell = static_cast<int64_t>(floor) + side;
      const double weight = side == 0 ? 1 - (position - floor) : position - floor;
      for (size_t i = 0; cell >= 0 && cell < size && i < before.count; ++i, ++count) {
        pixels[count] = before.pixels[i] * size + cell;
        weights[count] = before.weights[i] * weight;
      }
    }
  }

  size_t count = 1;
  std::array<int64_t, 8> pixels = {0};
  std::array<double, 8> weights = {1};
};

struct Deformation {
  PatchGeometry geometry;
  int64_t rank;
  int64_t channels;
  int64_t group_size;
  int64_t offset_groups;

  template <typename T>
  void sample(size_t index, const Buffers& buffers) const {
    const int64_t item = static_cast<int64_t>(index) / geometry.windows;
    const int64_t window = static_cast<int64_t>(index) % geometry.windows;
    const Point place = geometry.unravel(window, &WindowAxis::output);
    const auto read = [&](size_t input, int64_t plane) {
      return double{
          static_cast<const T*>(buffers.inputs[input])[plane * geometry.windows + window]};
    };
    const T* image = static_cast<const T*>(buffers.inputs[0]) + item * geometry.pixels * channels;
    T* patch = static_cast<T*>(buffers.outputs[0]) +
               static_cast<int64_t>(index) * geometry.taps * channels;
    std::fill_n(patch, geometry.taps * channels, T{0});
    const int64_t moved = channels / offset_groups;
    for (int64_t t = 0; t < geometry.taps; ++t) {
      const Point tap = geometry.unravel(t, &WindowAxis::kernel);
      // Each run of channels is in one group of either kind.
      for (int64_t first = 0, count = 0; first < channels; first += count) {
        count = std::min(moved - first % moved, group_size - first % group_size);
        const int64_t plane = (item * offset_groups + first / moved) * geometry.taps + t;
        Corners corners;
        if (buffers.inputs.size() > 2) corners.weights[0] = read(2, plane);
        for (int64_t i = 0; i < rank; ++i) {
          const auto axis = static_cast<size_t>(3 - rank + i);
          const auto cell = static_cast<double>(geometry.axes[axis].cell(place[axis], tap[axis]));
          corners.split(cell + read(1, plane * rank + i), geometry.axes[axis].input);
        }
        T* out = patch + (first / group_size * geometry.taps + t) * group_size + first % group_size;
        for (size_t i = 0; i < corners.count; ++i) {
          const T* pixel = image + corners.pixels[i] * channels + first;
          const auto weight = static_cast<T>(corners.weights[i]);
          for (int64_t c = 0; c < count; ++c) out[c] += weight * pixel[c];
        }
      }
    }
  }
};

// One row of one item's grid. `sizes` has three axes, of which the last `axes` count.
template <typename T>
void affine_row(const Point& sizes, int64_t axes, bool aligns_corners, size_t index,
                const Buffers& buffers) {
  const auto coordinate = [&](int64_t cell, int64_t size) {
    if (!aligns_corners) return static_cast<double>(2 * cell + 1) / static_cast<double>(size) - 1;
    return size == 1 ? -1.0 : static_cast<double>(2 * cell) / static_cast<double>(size - 1) - 1;
  };
  const auto row = static_cast<int64_t>(index);
  const T* matrix =
      static_cast<const T*>(buffers.inputs[0]) + row / sizes[1] / sizes[0] * axes * (axes + 1);
  T* out = static_cast<T*>(buffers.outputs[0]) + row * sizes[2] * axes;
  std::array point = {0.0, coordinate(row % sizes[1], sizes[1]),
                      coordinate(row / sizes[1] % sizes[0], sizes[0])};
  for (int64_t x = 0; x < sizes[2]; ++x) {
    point[0] = coordinate(x, sizes[2]);
    for (const T* terms = matrix; terms < matrix + axes * (axes + 1); terms += axes + 1) {
      double sum = terms[axes];
      for (size_t i = 0; i < static_cast<size_t>(axes); ++i) sum += terms[i] * point[i];
      *out++ = static_cast<T>(sum);
    }
  }
}

// A step that calls `body(index, buffers)` for `count` equal parts of its output.
template <typename Body>
Step partwise_step(Shape output, const char* kernel, int64_t count, const Body& body) {
  const size_t grain = tasks_grain(element_count(output) / std::max<int64_t>(count, 1));
  const auto run = [=](const Buffers& buffers, Executor& executor) {
    parallel_ranges(executor, static_cast<size_t>(count), grain,
                    [&](size_t begin, size_t end, int) {
                      for (size_t index = begin; index < end; ++index) body(index, buffers);
                    });
  };
  return {.output_shape = std::move(output), .kernel = kernel, .run = run};
}

}  // namespace

Step column_sum_step(DType type, const Window& window, const Shape& image, const Shape& columns) {
  check_window(window);
  Shape shape = image;
  shape.insert(shape.begin(), 1);
  shape.push_back(1);
  const PatchGeometry geometry(resolve_window(window, shape));
  require(columns.size() == 3 && columns[1] % geometry.taps == 0 && columns[2] == geometry.windows,
          "the input has shape ", columns, ", but must be [batch, channels * ", geometry.taps, ", ",
          geometry.windows, "]");
  shape = image;
  shape.insert(shape.begin(), {columns[0], columns[1] / geometry.taps});
  const auto sum = type == DType::f32 ? sum_plane<float> : sum_plane<double>;
  return partwise_step(
      shape, "col2im", checked_mul(shape[0], shape[1]),
      [=](size_t plane, const Buffers& buffers) { sum(geometry, plane, buffers); });
}

Step deformed_patches_step(DType type, const DeformationSpec& spec, std::span<const Shape> inputs) {
  const WindowGeometry window = resolve_window(spec.window, inputs[0]);
  require(window.channels % spec.groups == 0 && window.channels % spec.offset_groups == 0,
          window.channels, " channels do not make ", spec.groups, " groups and ",
          spec.offset_groups, " offset groups");
  const Deformation deformation = {PatchGeometry(window), std::ssize(spec.window.kernel),
                                   window.channels, window.channels / spec.groups,
                                   spec.offset_groups};
  const int64_t taps = deformation.geometry.taps;
  const Shape output = window.output_shape(checked_mul(taps, window.channels));
  for (size_t i = 1; i < inputs.size(); ++i) {
    Shape expected(output.begin(), output.end() - 1);
    const int64_t planes = checked_mul(taps, spec.offset_groups);
    expected.insert(expected.begin() + 1, checked_mul(planes, i == 1 ? deformation.rank : 1));
    require(inputs[i] == expected, i == 1 ? "the offsets have" : "the mask has", " shape ",
            inputs[i], ", but must be ", expected);
  }
  const auto sample =
      type == DType::f32 ? &Deformation::sample<float> : &Deformation::sample<double>;
  return partwise_step(
      output, "deformed-patches", checked_mul(window.batch, deformation.geometry.windows),
      [=](size_t index, const Buffers& buffers) { (deformation.*sample)(index, buffers); });
}

Step unpool_step(DType type, std::span<const Shape> inputs, const Shape& output) {
  require(inputs[0] == inputs[1], "the input has shape ", inputs[0], ", but the indices ",
          inputs[1]);
  Step step = fill_step(type, output, {});
  step.kernel = "scatter";
  step.checks_indices = true;
  step.run = [clear = step.run, size = element_size(type), places = element_count(output),
              count = static_cast<size_t>(element_count(inputs[0]))](const Buffers& buffers,
                                                                     Executor& executor) {
    clear(buffers, executor);
    for (size_t i = 0; i < count; ++i) {
      const int64_t place = static_cast<const int64_t*>(buffers.inputs[1])[i];
      require(place >= 0 && place < places, "index ", place, " is out of range for an output of ",
              places, " elements");
      copy_item(output_bytes(buffers) + static_cast<size_t>(place) * size,
                input_bytes(buffers) + i * size, size);
    }
  };
  return step;
}

Step affine_grid_step(DType type, const Shape& matrices, const Shape& size, bool aligns_corners) {
  const int64_t axes = std::ssize(size) - 2;
  require(axes == 2 || axes == 3, "the size is ", size, ", but must have 4 or 5 values");
  const Shape expected = {size[0], axes, axes + 1};
  require(matrices == expected, "the matrices have shape ", matrices, ", but must be ", expected);
  Shape output = size;
  output.erase(output.begin() + 1);
  output.push_back(axes);
  element_count(output);
  const Point sizes = {axes == 3 ? size[2] : 1, size[size.size() - 2], size.back()};
  const auto fill = type == DType::f32 ? affine_row<float> : affine_row<double>;
  return partwise_step(
      output, "affine-grid", checked_mul(checked_mul(size[0], sizes[0]), sizes[1]),
      [=](size_t row, const Buffers& buffers) { fill(sizes, axes, aligns_corners, row, buffers); });
}

}  // namespace lowbit::ops
