// A thread keeps a buffer for each tensor inside the chain. Going from one strip to the next, it
// moves the rows that both need to the top and computes only the others. A strip that does not
// follow the thread's last one starts cold, and computes them all.
#include "ops/conv/strips.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "base/parallel.h"
#include "ops/chain.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

// With fewer, one late thread would leave the others idle.
constexpr size_t kLeastStripsPerThread = 3;
// Every strip in the padding has a step of its own.
constexpr int64_t kMostPadding = 64;
// Strips are listed one by one, for shapes that may never be allocated. Beyond this they get
// taller.
constexpr int64_t kMostStrips = 1024;
// A thinner strip moves more rows than it computes, which costs more than a slower cache does.
constexpr int64_t kLeastUsefulRows = 4;

struct Rows {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// The input under some output rows, without the padding.
Rows rows_under(const WindowAxis& axis, Rows output) {
  const int64_t first = axis.cell(output.begin);
  return {std::clamp<int64_t>(first, 0, axis.input),
          std::clamp<int64_t>(first + axis.reach(output.size()), 0, axis.input)};
}

class Strips {
 public:
  Strips(DType input_type, const std::vector<ChainLink>& links, size_t budget)
      : rereads_output_(links.back().is_in_place) {
    for (const ChainLink& link : links) {
      const RowRule& rule = *link.step.rows;
      const Shape& output = link.step.output_shape;
      layers_.push_back(
          {.rule = link.step.rows,
           .input_row_bytes =
               storage_size(input_type, rule.geometry.width.input * rule.geometry.channels),
           .output_row_bytes = storage_size(link.output_type, output[2] * output[3])});
      input_type = link.output_type;
    }
    const RowRule& last = *layers_.back().rule;
    const int64_t height = last.geometry.height.output;
    int64_t rows = round_up(ceil_div(height, kMostStrips), last.granule);
    while (rows < height &&
           buffer_bytes(rows + last.granule) <= (rows < kLeastUsefulRows ? 4 : 1) * budget) {
      rows += last.granule;
    }
    rows = even_part(ceil_div(height, last.granule), rows / last.granule) * last.granule;
    for (int64_t y = 0; y < height; y += rows) add_strip({y, std::min(y + rows, height)});
    for (Layer& layer : layers_) {
      layer.buffer = scratch_offset_;
      scratch_offset_ = checked_add(scratch_offset_, round_up(layer.buffer_bytes, kAlignment));
    }
  }

  size_t count() const {
    return static_cast<size_t>(layers_[0].rule->geometry.batch) * strips_per_image_;
  }
  size_t thread_workspace() const { return checked_add(scratch_offset_, scratch_size_); }

  void run(const Buffers& buffers, const WorkspaceLayout& workspace, Executor& executor) const {
    // A thread's part opens with the number of the strip that its buffers lead up to.
    const auto next_strip = [&](int thread) -> size_t& {
      return *reinterpret_cast<size_t*>(workspace.thread_part(buffers.workspace, thread));
    };
    for (int thread = 0; thread < executor.threads(); ++thread) next_strip(thread) = 0;
    parallel_for(executor, count(), [&](size_t index, int thread) {
      const size_t strip = index % strips_per_image_;
      const bool is_warm = std::exchange(next_strip(thread), index + 1) == index;
      run_strip(buffers, static_cast<int64_t>(index / strips_per_image_), strip, is_warm,
                workspace.thread_part(buffers.workspace, thread));
    });
  }

 private:
  /// Some rows of one layer's output, and the step that computes them, if there are any.
  struct Piece {
    Rows output;
    int64_t first_input = 0;
    const Step* step = nullptr;
  };

  struct Strip {
    Piece cold;  ///< All that the layer's buffer holds for this strip.
    Piece warm;  ///< What the strip before did not compute.
  };

  struct Layer {
    std::shared_ptr<const RowRule> rule;
    size_t input_row_bytes;
    size_t output_row_bytes;
    size_t buffer = 0;  ///< Its place in a thread's workspace.
    size_t buffer_bytes = 0;
    std::vector<Strip> strips = {};
    /// By input rows, output rows and padding above: most strips are alike.
    std::map<std::array<int64_t, 3>, Step> steps = {};
  };

  size_t buffer_bytes(int64_t rows) const {
    size_t bytes =
        rereads_output_ ? static_cast<size_t>(rows) * layers_.back().output_row_bytes : 0;
    for (size_t i = layers_.size() - 1; i > 0; --i) {
      const WindowAxis& height = layers_[i].rule->geometry.height;
      rows = std::min(height.reach(rows), height.input);
      bytes += static_cast<size_t>(rows) * layers_[i].input_row_bytes;
    }
    return bytes;
  }

  void add_strip(Rows rows) {
    for (size_t i = layers_.size(); i-- > 0;) {
      Layer& layer = layers_[i];
      const WindowAxis& height = layer.rule->geometry.height;
      const int64_t granule = layer.rule->granule;
      rows = {rows.begin / granule * granule, std::min(round_up(rows.end, granule), height.output)};
      const int64_t done = layer.strips.empty() ? 0 : layer.strips.back().cold.output.end;
      layer.strips.push_back(
          {piece(layer, rows), piece(layer, {std::max(rows.begin, done), rows.end})});
      if (i + 1 < layers_.size()) {
        layer.buffer_bytes =
            std::max(layer.buffer_bytes, static_cast<size_t>(rows.size()) * layer.output_row_bytes);
      }
      rows = rows_under(height, rows);
    }
    ++strips_per_image_;
  }

  Piece piece(Layer& layer, Rows output) {
    if (output.size() <= 0) return {output};
    WindowGeometry geometry = layer.rule->geometry;
    WindowAxis& height = geometry.height;
    const Rows input = rows_under(height, output);
    geometry.batch = 1;
    height.pad_begin = input.begin - height.cell(output.begin);
    height.input = input.size();
    height.output = output.size();
    height.pad_end = height.reach(height.output) - height.pad_begin - height.input;
    const auto [entry, is_new] =
        layer.steps.try_emplace({height.input, height.output, height.pad_begin});
    if (is_new) entry->second = layer.rule->reshape(geometry);
    scratch_size_ = std::max(scratch_size_, entry->second.workspace.size(1));
    return {output, input.begin, &entry->second};
  }

  void run_strip(const Buffers& buffers, int64_t image, size_t strip, bool is_warm,
                 std::byte* workspace) const {
    // Where the rows from `first_row` on of the next layer's input lie.
    const auto* source = static_cast<const std::byte*>(buffers.inputs[0]);
    int64_t first_row = -image * layers_[0].rule->geometry.height.input;
    for (const Layer& layer : layers_) {
      const auto bytes = [&](int64_t rows) {
        return static_cast<size_t>(rows) * layer.output_row_bytes;
      };
      const Rows held = layer.strips[strip].cold.output;
      const Piece& work = is_warm ? layer.strips[strip].warm : layer.strips[strip].cold;
      std::array<const void*, 2> inputs = {};
      std::byte* buffer = workspace + layer.buffer;
      const int64_t kept = work.output.begin - held.begin;
      void* output = buffer + bytes(kept);
      if (&layer == &layers_.back()) {
        const size_t at = bytes(image * layer.rule->geometry.height.output + held.begin);
        output = static_cast<std::byte*>(buffers.outputs[0]) + at;
        if (buffers.inputs.size() > 1)
          inputs[1] = static_cast<const std::byte*>(buffers.inputs[1]) + at;
      } else if (kept > 0) {
        const int64_t dropped = held.begin - layer.strips[strip - 1].cold.output.begin;
        // The next layer has already used the rows above its first input.
        const int64_t spent =
            std::clamp<int64_t>((&layer + 1)->strips[strip].warm.first_input - held.begin, 0, kept);
        std::memmove(buffer + bytes(spent), buffer + bytes(dropped + spent), bytes(kept - spent));
      }
      if (work.step != nullptr) {
        inputs[0] =
            source + static_cast<size_t>(work.first_input - first_row) * layer.input_row_bytes;
        work.step->run({inputs, {&output, 1}, workspace + scratch_offset_}, calling_thread());
      }
      source = buffer;
      first_row = held.begin;
    }
  }

  bool rereads_output_;
  std::vector<Layer> layers_;
  size_t strips_per_image_ = 0;
  size_t scratch_offset_ = kAlignment;
  size_t scratch_size_ = 0;
};

// A strip that lay wholly in the padding would have no input.
bool can_run_by_rows(const ChainLink& link) {
  if (!link.step.rows) return false;
  const WindowGeometry& geometry = link.step.rows->geometry;
  const WindowAxis& height = geometry.height;
  const int64_t padding = std::max(height.pad_begin, height.pad_end);
  return height.input > 0 && geometry.width.input > 0 && geometry.channels > 0 &&
         padding < height.reach() && padding <= kMostPadding;
}

Step followed_in_place(const Step& first, const Step& second) {
  return {.output_shape = first.output_shape,
          .kernel = text(first.kernel, "+", second.kernel),
          .operations = first.operations + second.operations,
          .workspace = room_for_either(first.workspace, second.workspace),
          .run = [produce = first.run, finish = second.run](const Buffers& buffers,
                                                            Executor& executor) {
            produce(buffers, executor);
            const void* const result = buffers.outputs[0];
            finish({{&result, 1}, buffers.outputs, buffers.workspace}, executor);
          }};
}

// A link that works in place needs no buffer, so it becomes a part of the one before it.
std::vector<ChainLink> joined_in_place(const std::vector<ChainLink>& links) {
  std::vector<ChainLink> joined;
  for (const ChainLink& link : links) {
    if (joined.empty() || !link.is_in_place) {
      joined.push_back({link.step, link.output_type});
      continue;
    }
    const std::shared_ptr<const RowRule> first = joined.back().step.rows;
    joined.back() = {followed_in_place(joined.back().step, link.step), link.output_type, true};
    if (!first) continue;
    const auto reshape = [first, second = link.step.rows](const WindowGeometry& strip) {
      WindowGeometry pixels = second->geometry;
      pixels.batch = strip.batch;
      pixels.height.input = pixels.height.output = strip.height.output;
      return followed_in_place(first->reshape(strip), second->reshape(pixels));
    };
    joined.back().step.rows =
        std::make_shared<RowRule>(RowRule{first->geometry, first->granule, reshape});
  }
  return joined;
}

// The tensors between the links take turns in two buffers.
Step in_turn(const std::vector<ChainLink>& links) {
  Step whole = {.output_shape = links.back().step.output_shape};
  std::array<size_t, 2> sizes = {};
  std::vector<decltype(Step::run)> runs;
  for (const auto& [step, type, is_in_place] : links) {
    const size_t bytes = round_up(storage_size(type, element_count(step.output_shape)), kAlignment);
    size_t& size = sizes[runs.size() % 2];
    if (runs.size() + 1 < links.size()) size = std::max(size, bytes);
    whole.kernel += (runs.empty() ? "" : "+") + step.kernel;
    whole.operations += step.operations;
    whole.workspace = room_for_either(whole.workspace, step.workspace);
    runs.push_back(bytes > 0 ? step.run : nullptr);
  }
  const size_t between = checked_add(sizes[0], sizes[1]);
  whole.workspace.shared = checked_add(whole.workspace.shared, between);
  whole.run = [runs, second = sizes[0], between](const Buffers& buffers, Executor& executor) {
    std::array inputs = {buffers.inputs.front(), buffers.inputs.back()};
    for (size_t i = 0; i < runs.size(); ++i) {
      const bool is_last = i + 1 == runs.size();
      void* output = is_last ? buffers.outputs[0] : buffers.workspace + i % 2 * second;
      const std::span operands(inputs.data(), is_last ? buffers.inputs.size() : 1);
      if (runs[i]) runs[i]({operands, {&output, 1}, buffers.workspace + between}, executor);
      inputs[0] = output;
    }
  };
  return whole;
}

}  // namespace

std::shared_ptr<const RowRule> pixel_rule(const Shape& images,
                                          std::function<Step(const Shape&)> bind) {
  const WindowGeometry geometry = {.batch = images[0],
                                   .height = {.input = images[1], .output = images[1]},
                                   .width = {.input = images[2], .output = images[2]},
                                   .channels = images[3],
                                   .spatial_rank = 2};
  auto reshape = [bind = std::move(bind)](const WindowGeometry& strip) {
    return bind({strip.batch, strip.height.input, strip.width.input, strip.channels});
  };
  return std::make_shared<RowRule>(RowRule{geometry, 1, std::move(reshape)});
}

Step chain_by_strips(DType input_type, const std::vector<ChainLink>& chain, size_t buffer_bytes) {
  const std::vector<ChainLink> links = joined_in_place(chain);
  Step whole = in_turn(links);
  if (!std::all_of(links.begin(), links.end(), can_run_by_rows)) return whole;
  const auto strips = std::make_shared<const Strips>(input_type, links, buffer_bytes);
  if (strips->count() < kLeastStripsPerThread) return whole;
  const WorkspaceLayout own = {.per_thread = strips->thread_workspace()};
  whole.workspace.per_thread = std::max(whole.workspace.per_thread, own.per_thread);
  whole.run = [strips, own, run_whole = whole.run](const Buffers& buffers, Executor& executor) {
    if (strips->count() < kLeastStripsPerThread * static_cast<size_t>(executor.threads())) {
      return run_whole(buffers, executor);
    }
    strips->run(buffers, own, executor);
  };
  return whole;
}

}  // namespace lowbit::ops
