// The operators that only move elements, or give them another shape.
#include "builder/call.h"
#include "nodes/copy/slice_update.h"
#include "nodes/embedding/embedding.h"

namespace lowbit {
namespace builder {
namespace {

Value moving(State& state, const char* op, Value x, FunctionRef<Term(Call&, Term)> move) {
  return state.call(op, [&](Call& g) { return g.finish_moved(move(g, g.movable({x})[0]), {x}); });
}

// Puts `sizes`, each a list of one, in place of the axes from `first` to `last`.
Term with_axes(Call& g, Term x, size_t first, size_t last, const Terms& sizes) {
  Terms all;
  for (size_t axis = 0; axis < rank_of(x); ++axis) {
    if (axis == first) all.insert(all.end(), sizes.begin(), sizes.end());
    if (axis < first || axis > last)
      all.push_back(terms::size_of(g, x, static_cast<int64_t>(axis)));
  }
  Term y = terms::reshape_to_sizes(g, x, all);
  if (y->producer->constant(1)) return y;
  // With several free axes the target is computed, which tells no size. A second view does.
  Shape known(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i]->constant) known[i] = *all[i]->constant->data<int64_t>();
  }
  return terms::reshape(g, y, known);
}

Term joined_axes(Call& g, Term x, int64_t first, int64_t last) {
  const size_t begin = normalize_axis(first, rank_of(x));
  const size_t end = normalize_axis(last, rank_of(x));
  require(begin <= end, "axis ", first, " comes after axis ", last);
  const int64_t known =
      graph::known_product(std::span(*x->type.shape).subspan(begin, end - begin + 1));
  Term size = nodes::list_of(g, {known == graph::kUnknown ? 1 : known});
  for (size_t axis = begin; known == graph::kUnknown && axis <= end; ++axis) {
    size = terms::times(g, size, terms::size_of(g, x, static_cast<int64_t>(axis)));
  }
  return with_axes(g, x, begin, end, {size});
}

Term cut_axis(Call& g, Term x, int64_t axis, const Shape& sizes) {
  const size_t index = normalize_axis(axis, rank_of(x));
  const int64_t length = x->type.dimension(axis);
  Shape given = sizes;
  const size_t free = std::erase(given, -1);
  const int64_t part = element_count(given);
  const bool fits = free == 0 ? length == part : part > 0 && length % part == 0;
  require(free <= 1 && !sizes.empty() && (fits || (length == graph::kUnknown && part > 0)),
          "cannot cut axis ", axis, " of the shape ", *x->type.shape, " into ", sizes);
  Terms lists;
  for (const int64_t size : sizes) {
    if (size == -1 && length == graph::kUnknown) {
      lists.push_back(terms::over(g, terms::size_of(g, x, axis), nodes::list_of(g, {part})));
    } else {
      lists.push_back(nodes::list_of(g, {size == -1 ? length / part : size}));
    }
  }
  return with_axes(g, x, index, index, lists);
}

void check_blocks(Term image, int64_t block) {
  require(rank_of(image) == 4 && block > 0, "it needs an input of four axes and a positive block");
}

// For a model, the node finds this out only when it is bound.
void check_joinable(const Terms& parts, int64_t axis) {
  const std::optional<Shape>& first = parts[0]->type.shape;
  for (Term part : parts) {
    if (!first || !part->type.shape) continue;
    const Shape& shape = *part->type.shape;
    bool fits = shape.size() == first->size();
    for (size_t i = 0; fits && i < shape.size(); ++i) {
      fits = shape[i] == (*first)[i] || std::min(shape[i], (*first)[i]) == graph::kUnknown ||
             i == normalize_axis(axis, shape.size());
    }
    require(fits, "the shapes ", *first, " and ", shape, " cannot be joined along axis ", axis);
  }
}

}  // namespace
}  // namespace builder

Value GraphBuilder::reshape(Value x, const Shape& shape) {
  return builder::moving(*state_, "Reshape", x, [&](builder::Call& g, builder::Term input) {
    return terms::reshape(g, input, shape);
  });
}

Value GraphBuilder::flatten(Value x, int64_t first, int64_t last) {
  return builder::moving(*state_, "Flatten", x, [&](builder::Call& g, builder::Term input) {
    return builder::joined_axes(g, input, first, last);
  });
}

Value GraphBuilder::unflatten(Value x, int64_t axis, const Shape& sizes) {
  return builder::moving(*state_, "Unflatten", x, [&](builder::Call& g, builder::Term input) {
    return builder::cut_axis(g, input, axis, sizes);
  });
}

Value GraphBuilder::squeeze(Value x, const std::vector<int64_t>& axes) {
  return builder::moving(*state_, "Squeeze", x, [&](builder::Call& g, builder::Term input) {
    return terms::squeeze(g, input, axes);
  });
}

Value GraphBuilder::unsqueeze(Value x, const std::vector<int64_t>& axes) {
  return builder::moving(*state_, "Unsqueeze", x, [&](builder::Call& g, builder::Term input) {
    return terms::unsqueeze(g, input, axes);
  });
}

Value GraphBuilder::transpose(Value x, const std::vector<int64_t>& order) {
  return builder::moving(*state_, "Transpose", x, [&](builder::Call& g, builder::Term input) {
    nodes::axis_mask(order, order.size());
    return terms::transpose(g, input, {order.begin(), order.end()});
  });
}

Value GraphBuilder::broadcast(Value x, const Shape& shape) {
  return builder::moving(*state_, "Expand", x, [&](builder::Call& g, builder::Term input) {
    return terms::expand(g, input, nodes::list_of(g, shape));
  });
}

Value GraphBuilder::slice(Value x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  return builder::moving(*state_, "Slice", x, [&](builder::Call& g, builder::Term input) {
    return terms::slice(g, input, axis, start, stop, step);
  });
}

Value GraphBuilder::depth_to_space(Value x, int64_t block) {
  return builder::moving(*state_, "DepthToSpace", x, [&](builder::Call& g, builder::Term image) {
    builder::check_blocks(image, block);
    image =
        terms::transpose(g, builder::cut_axis(g, image, 3, {block, block, -1}), {0, 1, 3, 2, 4, 5});
    return builder::joined_axes(g, builder::joined_axes(g, image, 3, 4), 1, 2);
  });
}

Value GraphBuilder::space_to_depth(Value x, int64_t block) {
  return builder::moving(*state_, "SpaceToDepth", x, [&](builder::Call& g, builder::Term image) {
    builder::check_blocks(image, block);
    image = builder::cut_axis(g, builder::cut_axis(g, image, 2, {-1, block}), 1, {-1, block});
    return builder::joined_axes(g, terms::transpose(g, image, {0, 1, 3, 2, 4, 5}), 3, 5);
  });
}

Value GraphBuilder::concat(const std::vector<Value>& parts, int64_t axis) {
  return state_->call("Concat", [&](builder::Call& g) {
    require(!parts.empty(), "there are no parts");
    const builder::Terms inputs = g.movable(parts);
    builder::check_joinable(inputs, axis);
    return g.finish_moved(g.add(nodes::concat_op(axis), inputs), parts);
  });
}

std::vector<Value> GraphBuilder::split(Value x, int64_t axis, const Shape& sizes) {
  return state_->call_for_list("Split", [&](builder::Call& g) {
    require(!sizes.empty(), "there are no sizes");
    std::vector<Value> parts;
    builder::Term input = g.movable({x})[0];
    for (builder::Term part :
         nodes::split(g, input, nodes::list_of(g, sizes), {axis, sizes.size(), false})) {
      parts.push_back(g.finish_moved(part, {x}));
    }
    return parts;
  });
}

Value GraphBuilder::update_slice(Value x, Value update, Value starts) {
  return state_->call("SliceUpdate", [&](builder::Call& g) {
    builder::Terms inputs = g.movable({x, update});
    inputs.push_back(g.indices(starts, DType::s64, "the starts"));
    return g.finish_moved(g.add(nodes::slice_update_op(), inputs), {x, update});
  });
}

Value GraphBuilder::pad(Value x, const std::vector<int64_t>& padding, const PadOptions& options) {
  return state_->call("Pad", [&](builder::Call& g) {
    static_assert(static_cast<int>(Border::wrap) == static_cast<int>(nodes::PadMode::wrap));
    require(options.border <= Border::wrap, "there is no such border");
    builder::Term input = g.real(x);
    builder::Term y =
        g.add(nodes::pad_op(static_cast<nodes::PadMode>(options.border)),
              {input, nodes::list_of(g, padding), nodes::scalar_like(g, input, options.value)});
    return g.finish_moved(y, {x});
  });
}

Value GraphBuilder::gather(Value x, Value indices, int64_t axis) {
  return state_->call("Gather", [&](builder::Call& g) {
    builder::Term places = g.real(indices, "the indices");
    if (const std::optional<ops::GgufLayout>& layout = g.entry(x).layout) {
      return g.record(g.add(nodes::gguf_gather_op(*layout), {places, g.plain(x)}));
    }
    return g.finish_moved(g.add(nodes::gather_op(axis), {g.movable({x})[0], places}), {x});
  });
}

}  // namespace lowbit
