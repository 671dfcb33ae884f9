// Gathering and scattering by lists of coordinates. Indices are s32 or s64, and negative ones count
// from the end. A step throws if one is out of range, before it writes anything.
#pragma once

#include "ops/copy/copying.h"
#include "tensor/strided.h"

namespace lowbit::ops {

/// Which items of the data the indices name. An item is a run of elements.
struct Addressing {
  struct Coordinate {
    int64_t length;
    size_t stride;
  };

  Shape data;
  Shape items;  ///< The shape of all the items together.
  size_t count;
  size_t item_size;
  std::vector<CopyAxis> walk;           ///< `from` is what an item's position adds to its offset.
  std::vector<Coordinate> coordinates;  ///< What each of an item's indices adds.
};

/// One index an element, along `axis`: GatherElements and ScatterElements.
Addressing address_elements(const Shape& data, const Shape& indices, int64_t axis);

/// The last axis of the indices holds leading coordinates: GatherND and ScatterND.
Addressing address_slices(const Shape& data, const Shape& indices, int64_t batch_axes);

/// The inputs are the data and the indices.
Step gather_items_step(DType type, DType index_type, Addressing addressing);

/// A mean includes the data's own element, and rounds integers down.
enum class Combine : uint8_t { replace, add, multiply, max, min, mean };

/// The inputs are the data, which may be the output's memory, the indices and the updates. Updates
/// apply in order. Any `combine` but `replace` needs f32, f64, s64 or u64.
Step scatter_items_step(DType type, DType index_type, Addressing addressing, Combine combine);

/// Where a row-major boolean tensor is true, as s64 [rank, count].
Tensor true_coordinates(const Tensor& mask);

}  // namespace lowbit::ops
