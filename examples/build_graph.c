// Builds relu(x @ weights) + x through the C API, and runs it on the program's own memory.
//
//   cc build_graph.c $(pkg-config --cflags --libs lowbit)
#include <lowbit/lowbit.h>
#include <stdio.h>

static int build(lowbit_builder* g, const lowbit_tensor* weights, lowbit_session** session) {
  const int64_t shape[] = {-1, 2};  // Any number of rows.
  const lowbit_value_info input = {
      .struct_size = sizeof input, .name = "x", .type = LOWBIT_F32, .rank = 2, .shape = shape};
  lowbit_value x = 0;
  lowbit_value w = 0;
  lowbit_value y = 0;
  // LOWBIT_OK is 0, so this stops at the first failure.
  return lowbit_builder_input(g, &input, &x) ||
         lowbit_builder_constant(g, weights, LOWBIT_COPY, &w) ||
         lowbit_builder_matmul(g, x, w, NULL, &y) ||
         lowbit_builder_unary(g, LOWBIT_UNARY_RELU, y, NULL, &y) ||
         lowbit_builder_binary(g, LOWBIT_BINARY_ADD, y, x, NULL, &y) ||
         lowbit_builder_output(g, "y", y) || lowbit_builder_build(g, NULL, session);
}

int main(void) {
  float matrix[] = {1, -1, 2, -2};
  float rows[] = {1, 2, 3, 4};
  float result[4] = {0};
  const int64_t shape[] = {2, 2};
  lowbit_builder* builder = NULL;
  lowbit_session* session = NULL;
  lowbit_tensor* weights = NULL;
  lowbit_tensor* x = NULL;
  lowbit_tensor* y = NULL;

  const int failed = lowbit_tensor_wrap(matrix, LOWBIT_F32, shape, NULL, 2, &weights) ||
                     lowbit_tensor_wrap(rows, LOWBIT_F32, shape, NULL, 2, &x) ||
                     lowbit_tensor_wrap(result, LOWBIT_F32, shape, NULL, 2, &y) ||
                     lowbit_builder_create(&builder) || build(builder, weights, &session) ||
                     lowbit_session_run_into(session, &x, 1, &y, 1, NULL);
  if (failed) {
    fprintf(stderr, "%s\n", lowbit_last_error());
  } else {
    printf("%g %g\n%g %g\n", result[0], result[1], result[2], result[3]);
  }

  lowbit_session_destroy(session);
  lowbit_builder_destroy(builder);
  lowbit_tensor_destroy(weights);
  lowbit_tensor_destroy(x);
  lowbit_tensor_destroy(y);
  return failed || result[0] != 6 || result[1] != 2 || result[2] != 14 || result[3] != 4;
}
