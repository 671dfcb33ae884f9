#include "import/gguf/rotary_scaling.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/math/functions.h"
#include "ops/elementwise/cast.h"

namespace lowbit::gguf {
namespace {

std::vector<double> divided(std::vector<double> frequencies, Weights& weights, const char* name) {
  const Weight weight = weights.take(name);
  require(!weight.layout && weight.tensor.shape() == Shape{std::ssize(frequencies)}, "tensor \"",
          name, "\" must be a list of ", frequencies.size(), " floats");
  const std::vector<double> divisors = ops::elements_as<double>(weight.tensor);
  for (size_t i = 0; i < divisors.size(); ++i) {
    require(divisors[i] > 0, "tensor \"", name, "\" holds ", divisors[i],
            ", which is not positive");
    frequencies[i] /= divisors[i];
  }
  return frequencies;
}

// Pairs that turn many times over the original length keep their frequency, those that turn less
// than once are slowed by the whole factor, and a ramp joins the two.
void apply_yarn(const Metadata& config, double base, double factor,
                ops::RotaryFrequencies& angles) {
  for (const char* key : {"rope.scaling.yarn_log_multiplier", "rope.scaling.yarn_ext_factor"}) {
    if (config.has(key)) fail(ErrorCode::unsupported, "the key \"", key, "\" is not supported");
  }
  require(base > 1, "YaRN needs a base above 1, not ", base);
  const auto pairs = static_cast<double>(angles.usual.size());
  const auto pair_that_turns = [&](double times) {
    const auto length = static_cast<double>(original_length(config));
    return pairs * math::log(length / (times * 2 * std::numbers::pi)) / math::log(base);
  };
  const double low = std::max(
      std::floor(pair_that_turns(config.positive("rope.scaling.yarn_beta_fast", 32))), 0.0);
  const double high = std::min(
      std::ceil(pair_that_turns(config.positive("rope.scaling.yarn_beta_slow", 1))), 2 * pairs - 1);
  for (size_t i = 0; i < angles.usual.size(); ++i) {
    const double ramp =
        std::clamp((static_cast<double>(i) - low) / std::max(high - low, 0.001), 0.0, 1.0);
    angles.usual[i] *= 1 - ramp + ramp / factor;
  }
  angles.magnitude *= config.positive("rope.scaling.yarn_attn_factor",
                                      factor > 1 ? 1 + 0.1 * math::log(factor) : 1);
}

}  // namespace

ops::RotaryFrequencies plain_frequencies(double base, size_t pairs) {
  std::vector<double> frequencies(pairs);
  for (size_t i = 0; i < pairs; ++i) {
    frequencies[i] = math::pow(base, -static_cast<double>(i) / static_cast<double>(pairs));
  }
  return {std::move(frequencies)};
}

ops::RotaryFrequencies scaled_frequencies(const Metadata& config, Weights& weights, size_t pairs) {
  const double base = config.positive("rope.freq_base", 10000);
  ops::RotaryFrequencies angles = plain_frequencies(base, pairs);
  angles.magnitude = config.positive("rope.scaling.attn_factor", 1);
  if (weights.has("rope_freqs.weight")) {
    angles.usual = divided(angles.usual, weights, "rope_freqs.weight");
  }
  const std::string type = config.string("rope.scaling.type", "linear");
  const char* key = config.has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
  const double factor = config.number(key, 0) == 0 ? 1 : config.positive(key);
  if (type == "longrope" || weights.has("rope_factors_long.weight")) {
    angles.long_range = divided(angles.usual, weights, "rope_factors_long.weight");
    angles.usual = divided(angles.usual, weights, "rope_factors_short.weight");
  } else if (type == "linear") {
    for (double& frequency : angles.usual) frequency /= factor;
  } else if (type == "yarn") {
    apply_yarn(config, base, factor, angles);
  } else if (type != "none") {
    fail(ErrorCode::unsupported, "the rotary scaling \"", type, "\" is not supported");
  }
  return angles;
}

size_t original_length(const Metadata& config) {
  const size_t length = config.count("rope.scaling.original_context_length", 0);
  return length > 0 ? length : config.count("context_length");
}

}  // namespace lowbit::gguf
