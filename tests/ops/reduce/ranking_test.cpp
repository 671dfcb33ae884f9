#include "ops/reduce/ranking.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "support/steps.h"
#include "tensor/shape.h"

namespace lowbit::test {
namespace {

using Line = std::vector<double>;

// Few distinct values, so that there are ties; every fourth line has NaNs, and the last no more
// than one infinity.
std::vector<Line> random_lines(Random& random, size_t count, size_t length) {
  constexpr std::array<double, 4> kOdd = {-0.0, INFINITY, -INFINITY, NAN};
  std::vector<Line> lines(count, Line(length, -INFINITY));
  for (size_t line = 0; line + 1 < count; ++line) {
    for (double& value : lines[line]) {
      const auto odd = static_cast<size_t>(random_int(random, 0, 150));
      value = odd <= line % 4 ? kOdd[odd] : static_cast<double>(random_int(random, -40, 40)) / 8;
    }
  }
  return lines;
}

Tensor rows_of(DType type, const std::vector<Line>& lines) {
  Line all;
  for (const Line& line : lines) all.insert(all.end(), line.begin(), line.end());
  return tensor_of(type, {std::ssize(lines), std::ssize(lines[0])}, all);
}

double extreme_of(const Line& line, bool seeks_greatest, bool takes_last) {
  const auto beats = [&](double a, double b) {
    return std::isnan(a) ? !std::isnan(b) : (seeks_greatest ? a > b : a < b);
  };
  size_t best = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (takes_last ? !beats(line[best], line[i]) : beats(line[i], line[best])) best = i;
  }
  return static_cast<double>(best);
}

TEST(Ranking, FindsTheExtremeOfRowsAndColumns) {
  Random random(1);
  const DType type = DType::f32;
  for (const size_t length : {1, 5, 16, 77}) {
    const std::vector<Line> lines = random_lines(random, 531, length);
    const Tensor rows = rows_of(type, lines);
    for (int mode = 0; mode < 8; ++mode) {
      const bool seeks_greatest = (mode & 1) != 0;
      const bool takes_last = (mode & 2) != 0;
      const int axis = mode / 4;
      Line expected;
      for (const Line& line : lines)
        expected.push_back(extreme_of(line, seeks_greatest, takes_last));
      const auto step = [&](std::span<const Shape> shapes, const kernels::Table& table) {
        return ops::extreme_index_step({type, axis, seeks_greatest, table}, takes_last, shapes[0]);
      };
      expect_values(run_step(step, {axis == 1 ? rows : rows.permute({1, 0})}, DType::s64),
                    expected);
    }
  }
}

// Gives the indices alone; the values go to the workspace.
ops::Step top_indices(const ops::Ranking& ranking, int64_t k, const Shape& shape) {
  ops::Step step = ops::top_k_step(ranking, k, shape);
  const size_t room =
      round_up(static_cast<size_t>(element_count(step.output_shape)) * 4, kAlignment);
  step.workspace.shared = room;
  step.run = [room, run = step.run](const ops::Buffers& buffers, Executor& executor) {
    const std::array<void*, 2> outputs = {buffers.workspace, buffers.outputs[0]};
    run({buffers.inputs, outputs, buffers.workspace + room}, executor);
  };
  return step;
}

TEST(Ranking, TopKIsAStableSort) {
  Random random(2);
  const std::vector<Line> lines = random_lines(random, 13, 1003);
  const DType type = DType::f32;
  for (const bool seeks_greatest : {false, true}) {
    for (const int64_t k : {1, 7, 300, 1003}) {
      Line expected;
      for (const Line& line : lines) {
        std::vector<size_t> order(line.size());
        std::iota(order.begin(), order.end(), 0);
        const auto beats = [&](size_t a, size_t b) {
          if (!seeks_greatest) std::swap(a, b);
          return std::isnan(line[a]) ? !std::isnan(line[b]) : line[a] > line[b];
        };
        std::ranges::sort(
            order, [&](size_t a, size_t b) { return beats(a, b) || (!beats(b, a) && a < b); });
        expected.insert(expected.end(), order.begin(), order.begin() + k);
      }
      const auto step = [&](std::span<const Shape> shapes, const kernels::Table& table) {
        return top_indices({type, 1, seeks_greatest, table}, k, shapes[0]);
      };
      expect_values(run_step(step, {rows_of(type, lines)}, DType::s64), expected);
    }
  }
}

}  // namespace
}  // namespace lowbit::test
