// The last step of a single-shot detector: suppression, into lists of a fixed length.
#pragma once

#include <optional>

#include "ops/step.h"

namespace lowbit::ops {

struct DetectionSpec {
  int64_t classes;  ///< The scores may have one more before them, for the background.
  int64_t most_boxes;
  int64_t classes_per_box;
  /// If set, each class is suppressed by itself. Otherwise a box competes with its best score.
  std::optional<int64_t> boxes_per_class;
  float least_score;
  float overlap;  ///< A box is dropped if its intersection over union with a kept one is more.

  /// The length of the lists. Throws unless the numbers above are valid.
  int64_t room() const;
};

/// Takes f32 corners [1, boxes, 4] and scores [1, boxes, classes]. Gives, in f32 and best first,
/// corners [1, room, 4], classes and scores [1, room], and the number of boxes [1]. The rest of the
/// lists is zeros. Of equal scores the first wins, and a NaN is never chosen.
Step detections_step(const DetectionSpec& spec, const Shape& boxes, const Shape& scores);

}  // namespace lowbit::ops
