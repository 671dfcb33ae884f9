// Fourier transforms, windows and mel filters.
#include "nodes/signal/signal.h"

#include "import/onnx/operators/operators.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::onnx {
namespace {

void import_dft(Import& import) {
  Value* axis = import.opset() >= 20 ? import.optional_input(2)
                                     : list_of(import, {import.attributes.integer("axis", 1)});
  import.emit(dft_op(import.attributes.flag("inverse"), import.attributes.flag("onesided")),
              {import.input(0), import.optional_input(1), axis ? axis : list_of(import, {-2})});
}

void import_stft(Import& import) {
  import.emit(
      stft_op(import.attributes.flag("onesided", true)),
      {import.input(0), import.input(1), import.optional_input(2), import.optional_input(3)});
}

void emit_table(Import& import, NewOp op, const std::vector<Value*>& inputs) {
  const DType type = read_type(import, "output_datatype").value_or(DType::f32);
  import.set_output(0, cast(import, import.add(std::move(op), inputs), type), Import::kStaysWide);
}

void emit_window(Import& import, const std::array<double, 3>& terms) {
  emit_table(import, window_op({terms, import.attributes.flag("periodic", true)}),
             {import.input(0)});
}

void import_blackman_window(Import& import) { emit_window(import, {0.42, 0.5, 0.08}); }
void import_hann_window(Import& import) { emit_window(import, {0.5, 0.5, 0}); }

void import_hamming_window(Import& import) {
  if (import.opset() < 29) return emit_window(import, {25.0 / 46, 21.0 / 46, 0});
  emit_window(import,
              {import.attributes.real("alpha", 0.54F), import.attributes.real("beta", 0.46F), 0});
}

void import_mel_weight_matrix(Import& import) {
  emit_table(import, mel_filters_op(),
             {import.input(0), import.input(1), import.input(2), import.input(3), import.input(4)});
}

}  // namespace

std::vector<Operator> signal_operators() {
  return {
      {"", "BlackmanWindow", import_blackman_window},    {"", "DFT", import_dft},
      {"", "HammingWindow", import_hamming_window},      {"", "HannWindow", import_hann_window},
      {"", "MelWeightMatrix", import_mel_weight_matrix}, {"", "STFT", import_stft},
  };
}

}  // namespace lowbit::onnx
