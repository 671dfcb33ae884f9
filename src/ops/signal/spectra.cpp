#include "ops/signal/spectra.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/parallel.h"
#include "ops/copy/copying.h"
#include "ops/signal/fft.h"

namespace lowbit::ops {
namespace {

// Where the lines of a tensor are, in real or complex numbers. They come in groups.
struct LineLayout {
  size_t parts;   // 1 or 2.
  size_t count;   // Of the numbers in a line.
  size_t stride;  // Between them.
  size_t line_stride;
  size_t group_stride;
};

struct SignalLines {
  size_t length;  // Of the transform.
  size_t groups;
  size_t group_size;
  LineLayout input;
  LineLayout output;
  bool is_inverse = false;
  bool has_window = false;
  bool is_short_time = false;
};

template <typename T>
struct SignalLine {
  SignalLine(T* tensor, const LineLayout& layout, size_t group, size_t line)
      : first(tensor + (group * layout.group_stride + line * layout.line_stride) * layout.parts),
        step(layout.stride * layout.parts),
        is_complex(layout.parts == 2) {}

  Complex operator[](size_t i) const {
    return {first[i * step], is_complex ? first[i * step + 1] : 0};
  }
  void set(size_t i, Complex value) const {
    first[i * step] = static_cast<T>(value.re);
    if (is_complex) first[i * step + 1] = static_cast<T>(value.im);
  }

  T* first;
  size_t step;
  bool is_complex;
};

class LineTransform {
 public:
  explicit LineTransform(const SignalLines& lines)
      : lines_(lines),
        is_paired_(lines.input.parts == 1 && !lines.is_inverse && lines.length % 2 == 0),
        fft_(is_paired_ ? lines.length / 2 : lines.length),
        layout_{.per_thread = checked_mul(fft_.room(), 2 * sizeof(Complex))} {
    for (size_t k = 0; is_paired_ && k < lines.length / 2; ++k) {
      pair_roots_.push_back(root_of_unity(k, lines.length));
    }
  }

  const WorkspaceLayout& layout() const { return layout_; }

  template <typename T>
  void run(const Buffers& buffers, Executor& executor) const {
    const auto* window = static_cast<const T*>(lines_.has_window ? buffers.inputs[1] : nullptr);
    const auto transform = [&](size_t begin, size_t end, int thread) {
      auto* data = reinterpret_cast<Complex*>(layout_.thread_part(buffers.workspace, thread));
      for (size_t index = begin; index < end; ++index) {
        const size_t group = index / lines_.group_size;
        const size_t line = index % lines_.group_size;
        const SignalLine in(static_cast<const T*>(buffers.inputs[0]), lines_.input, group, line);
        const SignalLine out(static_cast<T*>(buffers.outputs[0]), lines_.output, group, line);
        const auto sample = [&](size_t i) {
          if (i >= lines_.input.count) return Complex{};
          return window ? in[i] * double{window[i]} : in[i];
        };
        if (is_paired_) {
          in_pairs(sample, out, data);
        } else {
          in_full(sample, out, data);
        }
        // The phase of a negative first bin is pi. PyTorch exports atan2 as a formula that gives
        // -pi for an imaginary part of 0, which changes the sound of a vocoder that reads it.
        if (lines_.is_short_time && lines_.input.parts == 1 && out[0].re < 0) {
          out.set(0, {out[0].re, std::numeric_limits<T>::min()});
        }
      }
    };
    parallel_ranges(executor, lines_.groups * lines_.group_size,
                    ceil_div<size_t>(2048, lines_.length), transform);
  }

 private:
  template <typename Sample, typename T>
  void in_full(const Sample& sample, const SignalLine<T>& out, Complex* data) const {
    const size_t length = lines_.length;
    for (size_t i = 0; i < length; ++i) {
      // The spectrum of a real signal is its own conjugate, read backwards.
      const bool is_mirrored = !out.is_complex && 2 * i > length;
      const Complex value = sample(is_mirrored ? length - i : i);
      data[i] = lines_.is_inverse != is_mirrored ? value.conjugate() : value;
    }
    Complex* result = fft_.forward(data, data + fft_.room());
    if (lines_.input.parts == 1) result[0].im = 0;
    const auto divisor = static_cast<double>(length);
    for (size_t k = 0; k < lines_.output.count; ++k) {
      const Complex z = result[k];
      out.set(k, lines_.is_inverse ? Complex{z.re / divisor, -z.im / divisor} : z);
    }
  }

  // Neighbouring real samples make one complex number, which halves the work. The spectra of the
  // even and the odd samples are then told apart by their symmetry.
  template <typename Sample, typename T>
  void in_pairs(const Sample& sample, const SignalLine<T>& out, Complex* data) const {
    const size_t half = lines_.length / 2;
    for (size_t i = 0; i < half; ++i) data[i] = {sample(2 * i).re, sample(2 * i + 1).re};
    const Complex* z = fft_.forward(data, data + fft_.room());
    out.set(0, {z[0].re + z[0].im, 0});
    out.set(half, {z[0].re - z[0].im, 0});
    for (size_t k = 1; k < half; ++k) {
      const Complex mirror = z[half - k].conjugate();
      const Complex bin = (z[k] + mirror + (z[k] - mirror).times_minus_i() * pair_roots_[k]) * 0.5;
      out.set(k, bin);
      if (lines_.output.count == lines_.length) out.set(lines_.length - k, bin.conjugate());
    }
  }

  SignalLines lines_;
  bool is_paired_;
  Fft fft_;
  WorkspaceLayout layout_;
  std::vector<Complex> pair_roots_;
};

Step line_step(DType type, const SignalLines& lines, Shape output) {
  const auto transform = std::make_shared<const LineTransform>(lines);
  const auto run = type == DType::f32 ? &LineTransform::run<float> : &LineTransform::run<double>;
  const double points =
      static_cast<double>(lines.groups * lines.group_size) * static_cast<double>(lines.length);
  return {
      .output_shape = std::move(output),
      .kernel = "fft",
      .operations =
          2.5 * static_cast<double>(lines.input.parts * std::bit_width(lines.length - 1)) * points,
      .workspace = transform->layout(),
      .run = [=](const Buffers& buffers, Executor& executor) {
        ((*transform).*run)(buffers, executor);
      }};
}

void check_parts(const Shape& input) {
  require(input.back() < 0 || input.back() == 1 || input.back() == 2, "the input has shape ", input,
          ", but its last axis must have size 1 for real numbers, or 2 for complex ones");
}

// -1 if it is not known.
int64_t dft_length(const DftSpec& spec, int64_t size) {
  if (!spec.length && size < 0) return -1;
  const bool is_halved = spec.is_inverse && spec.is_one_sided;
  const int64_t length = spec.length.value_or(is_halved ? checked_mul<int64_t>(size - 1, 2) : size);
  require(length > 0, "the length of the transform is ", length, ", but must be positive");
  return length;
}

}  // namespace

Shape dft_shape(const DftSpec& spec, Shape input) {
  const size_t axis = normalize_axis(spec.axis, input.size());
  require(axis + 1 < input.size(), "the axis is ", spec.axis,
          ", which holds the parts of a number");
  check_parts(input);
  require(!spec.is_one_sided || input.back() != (spec.is_inverse ? 1 : 2), "a one-sided ",
          spec.is_inverse ? "inverse needs complex" : "transform needs real", " input");
  const int64_t length = dft_length(spec, input[axis]);
  input[axis] = spec.is_one_sided && !spec.is_inverse && length > 0 ? length / 2 + 1 : length;
  input.back() = spec.is_one_sided && spec.is_inverse ? 1 : 2;
  return input;
}

Step dft_step(DType type, const DftSpec& spec, const Shape& input) {
  const Shape output = dft_shape(spec, input);
  element_count(output);
  const size_t axis = normalize_axis(spec.axis, input.size());
  const size_t inner = count_of(input, axis + 1, input.size() - 1);
  const auto layout = [&](const Shape& shape) {
    const auto count = static_cast<size_t>(shape[axis]);
    return LineLayout{static_cast<size_t>(shape.back()), count, inner, 1, count * inner};
  };
  return line_step(type,
                   {static_cast<size_t>(dft_length(spec, input[axis])), count_of(input, 0, axis),
                    inner, layout(input), layout(output), spec.is_inverse},
                   output);
}

Step stft_step(DType type, const StftSpec& spec, std::span<const Shape> inputs) {
  Shape signal = inputs[0];
  if (signal.size() == 2) signal.push_back(1);
  require(signal.size() == 3, "the signal has shape ", inputs[0],
          ", but must be [batch, samples, 1 or 2]");
  check_parts(signal);
  const bool has_window = inputs.size() > 1;
  const int64_t length = spec.length.value_or(has_window ? element_count(inputs[1]) : signal[1]);
  if (has_window) {
    require(inputs[1] == Shape{length}, "the window has shape ", inputs[1], ", but a frame has ",
            length, " samples");
  }
  require(spec.hop > 0, "the frame step is ", spec.hop, ", but must be positive");
  require(length > 0 && length <= signal[1], "a frame has ", length,
          " samples, but the signal has ", signal[1]);
  const Shape output = {signal[0], (signal[1] - length) / spec.hop + 1,
                        spec.is_one_sided ? length / 2 + 1 : length, 2};
  element_count(output);
  const auto size = [](int64_t value) { return static_cast<size_t>(value); };
  return line_step(type,
                   {.length = size(length),
                    .groups = size(output[0]),
                    .group_size = size(output[1]),
                    .input = {size(signal[2]), size(length), 1, size(spec.hop), size(signal[1])},
                    .output = {2, size(output[2]), 1, size(output[2]), size(output[1] * output[2])},
                    .has_window = has_window,
                    .is_short_time = true},
                   output);
}

}  // namespace lowbit::ops
