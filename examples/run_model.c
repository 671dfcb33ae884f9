// Classifies a drawing with the demo's Fashion-MNIST model, through the C API.
//
//   cc run_model.c $(pkg-config --cflags --libs lowbit)
//   ./a.out python/lowbit/demo_data/fashion.f32.onnx
#include <lowbit/lowbit.h>
#include <stdio.h>

enum { SIDE = 28 };

static void draw_trousers(float pixels[SIDE][SIDE]) {
  for (int y = 0; y < SIDE; ++y) {
    for (int x = 0; x < SIDE; ++x) {
      const int between_legs = y >= 8 && x >= 13 && x < 15;
      pixels[y][x] = x >= 9 && x < 19 && !between_legs ? 0.75F : 0.0F;
    }
  }
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL\n", argv[0]);
    return 2;
  }
  float pixels[SIDE][SIDE];
  draw_trousers(pixels);
  const int64_t shape[] = {1, 1, SIDE, SIDE};

  const lowbit_session_options options = {.struct_size = sizeof options, .threads = 1};
  lowbit_session* session = NULL;
  lowbit_named_tensor input = {"image", NULL};
  lowbit_named_tensor output = {"logits", NULL};  // With no tensor, the run makes one.
  lowbit_tensor_info scores = {.struct_size = sizeof scores};

  // LOWBIT_OK is 0, so this stops at the first failure.
  const int failed = lowbit_session_load(argv[1], &options, &session) ||
                     lowbit_tensor_wrap(pixels, LOWBIT_F32, shape, NULL, 4, &input.tensor) ||
                     lowbit_session_run(session, &input, 1, &output, 1, NULL) ||
                     lowbit_tensor_get_info(output.tensor, &scores);
  if (failed) {
    fprintf(stderr, "%s\n", lowbit_last_error());
  } else {
    for (size_t i = 0; i < scores.element_count; ++i) {
      printf("class %zu: %.4f\n", i, ((const float*)scores.data)[i]);
    }
  }

  lowbit_tensor_destroy(output.tensor);
  lowbit_tensor_destroy(input.tensor);
  lowbit_session_destroy(session);
  return failed;
}
