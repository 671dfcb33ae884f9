#include "ops/matmul/gemm_schedule.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "base/parallel.h"

namespace lowbit::ops {
namespace {

using kernels::kStepBytes;

// A block of a panel, the next one and a box's input share the second-level cache.
constexpr size_t kBlockBytes = size_t{128} << 10;
constexpr size_t kBoxInputBytes = size_t{384} << 10;
// Enough rows to repay fetching a panel, and few enough to share out evenly between threads.
constexpr int64_t kUsualBoxPixels = 192;
constexpr int64_t kLeastBoxPixels = 48;
// So many steps of products of bytes, each at most 255 x 255, sum to less than 2^31.
constexpr size_t kMostIntegerSteps = 8192;

// Each box streams through all the weights, so large weights call for large boxes.
int64_t box_pixels(const WindowGeometry& geometry, const PanelLayout& panels) {
  const auto fresh_cells = [](const WindowAxis& axis) {
    return static_cast<size_t>(std::min(axis.stride, axis.kernel));
  };
  const size_t pixel_bytes =
      std::max<size_t>(static_cast<size_t>(geometry.channels) * panels.element_size(), 1) *
      fresh_cells(geometry.height) * fresh_cells(geometry.width);
  // Each box also widens 16-bit weights again, so they count as f32.
  const size_t weight_bytes = panels.size() * (kStepBytes / panels.entry_bytes());
  const auto wanted = std::max(kUsualBoxPixels, static_cast<int64_t>(weight_bytes / pixel_bytes));
  return std::clamp(static_cast<int64_t>(kBoxInputBytes / pixel_bytes), kLeastBoxPixels, wanted);
}

// Without a window, the rows of all images form one long row, which splits more evenly.
WindowGeometry flattened(const WindowGeometry& geometry) {
  int64_t pixels = geometry.batch;
  for (const WindowAxis& axis : {geometry.depth, geometry.height, geometry.width}) {
    if (axis.kernel != 1 || axis.stride != 1 || axis.output != axis.input) return geometry;
    pixels *= axis.input;
  }
  return matrix_geometry(pixels, geometry.channels);
}

constexpr size_t kNone = ~size_t{0};

// Opens a thread's workspace, and says what the rest of it holds.
struct ThreadState {
  size_t product = kNone;
  size_t scanned_rows = kNone;
  kernels::PackedRows packed = {};
};

}  // namespace

class GemmSchedule::Task {
 public:
  Task(const GemmSchedule& schedule, const GemmOperands& operands, size_t index, std::byte* scratch)
      : schedule_(schedule),
        arithmetic_(schedule.arithmetic_),
        operands_(operands),
        stage_(operands.stage != nullptr ? *operands.stage : arithmetic_.stage(operands.residual)),
        scratch_(scratch),
        box_index_(index / schedule.panels_.count()),
        panel_(schedule.panels_[index % schedule.panels_.count()]) {
    const FilterShape& shape = schedule.panels_.shape();
    const Box box = schedule.boxes_[box_index_];
    job_.rows.base =
        schedule.boxes_.stage(box_index_, operands.input, scratch + schedule.scratch_.staging) +
        panel_.group * shape.group_inputs * schedule.panels_.element_size();
    job_.rows.offsets = schedule.pixel_offsets_.data();
    job_.rows.count = box.pixels();
    job_.vectors = panel_.columns / schedule.gemm_.lanes;
    job_.kept_sums = part<int32_t>(schedule.scratch_.kept_sums);
    job_.widened = part<std::byte>(schedule.scratch_.widened);
    job_.output = {.rows = box.pixels(),
                   .first_channel = panel_.first_output,
                   .channels = panel_.outputs,
                   .first_output = box.first_pixel * shape.outputs() + panel_.first_output,
                   .output_stride = shape.outputs(),
                   .output = operands.output,
                   .residual = operands.residual};
    // Each of a box's tasks fetches its share of the next box.
    const std::span<const std::byte> next =
        schedule.boxes_.fresh_input(box_index_ + 1, operands.input);
    job_.upcoming_input_bytes = next.size() / schedule.panels_.count();
    job_.upcoming_input =
        next.data() + job_.upcoming_input_bytes * (index % schedule.panels_.count());
  }

  void run() {
    const int32_t* initial = operands_.initial_sums + panel_.first_output;
    const size_t blocks = schedule_.blocks_.size();
    if (blocks == 0) return write(initial, 0);
    if (arithmetic_.needs_wide_sums()) return run_wide();
    for (size_t block = 0; block < blocks; ++block) {
      job_.initial_sums = block == 0 ? initial : nullptr;
      job_.stage = block + 1 == blocks ? &stage_ : nullptr;
      multiply(block);
    }
  }

  // Takes the next few panels along.
  void run_single_row() {
    job_.vectors *= kernels::kRowPanels;
    job_.output.channels *= kernels::kRowPanels;
    job_.initial_sums = operands_.initial_sums + panel_.first_output;
    job_.stage = &stage_;
    select_block(0);
    scan_rows(0);
    schedule_.panels_.single_row_kernel(schedule_.gemm_)(job_);
  }

 private:
  template <typename T>
  T* part(size_t offset) const {
    return reinterpret_cast<T*>(scratch_ + offset);
  }
  ThreadState& state() const { return *part<ThreadState>(0); }

  // Each block's sums fit 32 bits; their total is kept in 64.
  void run_wide() {
    const size_t stride = schedule_.gemm_.panel_columns;
    auto* totals = part<int64_t>(schedule_.scratch_.wide_sums);
    const auto for_each_sum = [&](const auto& body) {
      for (size_t row = 0; row < job_.rows.count; ++row) {
        for (size_t column = 0; column < panel_.outputs; ++column) body(row * stride + column);
      }
    };
    for_each_sum([&](size_t at) {
      totals[at] = operands_.wide_initial_sums[panel_.first_output + at % stride];
    });
    job_.initial_sums = arithmetic_.initial_sums();
    for (size_t block = 0; block < schedule_.blocks_.size(); ++block) {
      multiply(block);
      for_each_sum([&](size_t at) { totals[at] += job_.kept_sums[at]; });
    }
    for_each_sum([&](size_t at) {
      job_.kept_sums[at] = std::bit_cast<int32_t>(static_cast<float>(totals[at]));
    });
    write(job_.kept_sums, stride);
  }

  void write(const int32_t* sums, size_t stride) {
    job_.output.sums = sums;
    job_.output.sums_stride = stride;
    stage_.write(stage_, job_.output);
  }

  void select_block(size_t block_index) {
    const Block& block = schedule_.blocks_[block_index];
    job_.rows.runs = block.runs.data();
    job_.rows.run_count = block.runs.size();
    job_.rows.steps = block.steps;
    const size_t step_bytes = panel_.columns * schedule_.panels_.entry_bytes();
    const size_t start = panel_.offset + block.first_step * step_bytes;
    const size_t bytes = block.steps * step_bytes;
    job_.weights = operands_.weights + start;
    schedule_.panels_.prefetch_after(operands_.weights, start, bytes, job_);
  }

  void multiply(size_t block_index) {
    select_block(block_index);
    const kernels::GemmKernels& gemm = schedule_.gemm_;
    if (!arithmetic_.is_integer()) return schedule_.panels_.float_kernel(gemm)(job_);
    scan_rows(block_index);
    (schedule_.packs_rows() ? gemm.multiply_packed : gemm.multiply_integers)(job_);
  }

  // Finds what depends on the rows alone.
  void scan_rows(size_t block_index) {
    const size_t rows_key =
        (box_index_ * schedule_.panels_.shape().groups + panel_.group) * schedule_.blocks_.size() +
        block_index;
    const bool is_fresh = std::exchange(state().scanned_rows, rows_key) != rows_key;
    if (arithmetic_.has_weight_zero_points()) {
      auto* row_sums = part<int32_t>(schedule_.scratch_.row_sums);
      if (is_fresh) schedule_.gemm_.sum_rows(job_.rows, row_sums);
      job_.row_sums = row_sums;
      job_.weight_zero_points = &arithmetic_.weight_zero_points()[panel_.first_output];
    }
    job_.packed = &state().packed;
    if (!is_fresh || !schedule_.packs_rows()) return;
    const Scratch& scratch = schedule_.scratch_;
    state().packed = {part<std::byte>(scratch.packed_rows), part<size_t>(scratch.packed_offsets),
                      part<kernels::Outlier>(scratch.outliers)};
    const int16_t* limits = schedule_.blocks_.size() == 1 ? operands_.norm_limits : nullptr;
    schedule_.gemm_.pack_rows(job_.rows, limits,
                              schedule_.panels_.count() / schedule_.panels_.shape().groups,
                              state().packed);
  }

  const GemmSchedule& schedule_;
  const ProductArithmetic& arithmetic_;
  const GemmOperands& operands_;
  const kernels::OutputStage& stage_;
  std::byte* scratch_;
  size_t box_index_;
  Panel panel_;
  kernels::PanelJob job_{};
};

GemmSchedule::GemmSchedule(const WindowGeometry& geometry, const PanelLayout& panels,
                           const ProductArithmetic& arithmetic, const kernels::Table& table)
    : arithmetic_(arithmetic),
      gemm_(table.gemm),
      panels_(panels),
      boxes_(flattened(geometry), arithmetic, box_pixels(geometry, panels),
             round_up(panels.run_bytes(), kStepBytes) - panels.run_bytes(),
             panels.shape().groups > 1 ? Boxes::Spacing::any : Boxes::Spacing::adjacent, table),
      pixel_offsets_(boxes_.pixel_offsets()) {
  const size_t cached_steps = kBlockBytes / (gemm_.panel_columns * kStepBytes);
  // Integer panels are split later, because each block's rows would be scanned for every panel.
  const bool is_one_row = boxes_.count() == 1 && boxes_.most_pixels() == 1;
  const size_t most_steps =
      arithmetic.is_integer() ? std::min(4 * cached_steps, kMostIntegerSteps) : cached_steps;
  // A single row reads each weight once, so nothing is gained by keeping a block in the cache.
  split_into_blocks(is_one_row ? kMostIntegerSteps : most_steps);
  if (is_one_row && blocks_.size() == 1 && panels.shape().groups == 1 &&
      !arithmetic.needs_wide_sums()) {
    row_tasks_ = panels.shape().outputs() / (kernels::kRowPanels * gemm_.panel_columns);
  }
  lay_out_scratch();
}

void GemmSchedule::split_into_blocks(size_t most_steps) {
  if (panels_.steps() == 0) return;
  const size_t block_steps = even_part(panels_.steps(), most_steps);
  const std::vector<size_t> taps = boxes_.tap_offsets();
  blocks_.emplace_back();
  for (size_t tap = 0; tap < taps.size(); tap += panels_.run_taps()) {
    for (size_t done = 0; done < panels_.run_bytes();) {
      if (blocks_.back().steps == block_steps) {
        blocks_.push_back({.first_step = blocks_.size() * block_steps});
      }
      Block& block = blocks_.back();
      const size_t bytes =
          std::min(panels_.run_bytes() - done, (block_steps - block.steps) * kStepBytes);
      block.runs.push_back({taps[tap] + done, bytes});
      block.steps += ceil_div(bytes, kStepBytes);
      done += bytes;
    }
  }
}

bool GemmSchedule::packs_rows() const {
  return arithmetic_.is_integer() && gemm_.multiply_packed != nullptr && row_tasks_ == 0;
}

void GemmSchedule::lay_out_scratch() {
  const auto reserve = [&](bool is_needed, size_t bytes) {
    const size_t start = scratch_.size;
    if (is_needed) scratch_.size = checked_add(start, round_up(bytes, kAlignment));
    return start;
  };
  const size_t rows = boxes_.most_pixels();
  const size_t sums = rows * gemm_.panel_columns;
  const size_t steps = blocks_.empty() ? 0 : blocks_.front().steps;
  reserve(true, sizeof(ThreadState));
  scratch_.widened = reserve(panels_.entry_bytes() < kStepBytes || packs_rows(),
                             2 * steps * gemm_.panel_columns * panels_.entry_bytes());
  scratch_.kept_sums =
      reserve(blocks_.size() > 1 || arithmetic_.needs_wide_sums(), sums * sizeof(int32_t));
  scratch_.wide_sums = reserve(arithmetic_.needs_wide_sums(), sums * sizeof(int64_t));
  scratch_.row_sums = reserve(arithmetic_.has_weight_zero_points(), rows * sizeof(int32_t));
  const size_t packed_steps = rows * round_up(steps, kernels::kGroupSteps);
  scratch_.outliers =
      reserve(packs_rows(), (packed_steps / kernels::kStepsPerOutlier + kernels::kPackingSlack) *
                                sizeof(kernels::Outlier));
  scratch_.packed_rows =
      reserve(packs_rows(), 2 * (packed_steps * kStepBytes + kernels::kPackingSlack));
  scratch_.packed_offsets = reserve(packs_rows(), rows * sizeof(size_t));
  scratch_.staging = reserve(true, boxes_.staging_size());
}

void GemmSchedule::run(size_t count, const std::function<GemmOperands(size_t)>& operands,
                       std::byte* workspace, Executor& executor) const {
  const auto scratch_of = [&](int thread) {
    return workspace + static_cast<size_t>(thread) * scratch_.size;
  };
  for (int thread = 0; thread < executor.threads(); ++thread) new (scratch_of(thread)) ThreadState;
  const size_t joined_panels = row_tasks_ * kernels::kRowPanels;
  const size_t tasks = boxes_.count() * panels_.count() - joined_panels + row_tasks_;
  parallel_for(executor, count * tasks, [&](size_t index, int thread) {
    const size_t product = index / tasks;
    auto& state = *reinterpret_cast<ThreadState*>(scratch_of(thread));
    if (state.product != product) {
      state = {.product = product};
      Boxes::clear(scratch_of(thread) + scratch_.staging);
    }
    const size_t task = index % tasks;
    if (task < row_tasks_) {
      Task(*this, operands(product), task * kernels::kRowPanels, scratch_of(thread))
          .run_single_row();
    } else {
      Task(*this, operands(product), task - row_tasks_ + joined_panels, scratch_of(thread)).run();
    }
  });
}

WindowGeometry matrix_geometry(int64_t rows, int64_t depth) {
  return {
      .batch = 1, .width = {.input = rows, .output = rows}, .channels = depth, .spatial_rank = 1};
}

}  // namespace lowbit::ops
