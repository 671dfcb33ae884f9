"""Tiny decoders in the forms that exporters write, with the cache among the inputs and outputs."""

import numpy as np
from building import Net, f32, ints, s64
from onnx import TensorProto, helper, numpy_helper
from ort_peer import MICROSOFT, run_peer

VOCABULARY, HEADS, KEY_HEADS, SIZE, POSITIONS = 40, 4, 2, 16, 50
WIDTH = HEADS * SIZE
SHORT = 9  # The longest sequence that takes the first of two tables of angles.


class Decoder(Net):
    """Two layers. A subclass gives `attend`, and may replace the other steps."""

    def __init__(self, window=None):
        super().__init__(opset=23)
        self.window, self.presents = window, []
        self.tokens = self.named("input_ids", s64, ["batch", "tokens"])
        self.mask = self.named("attention_mask", s64, ["batch", "total"])
        self.pasts = [
            self.named(f"past_key_values.{layer}.{part}", f32, ["batch", KEY_HEADS, "past", SIZE])
            for layer in range(2)
            for part in ("key", "value")
        ]
        self.past = self.size(self.pasts[0], 2)
        self.total = self.size(self.mask, 1)
        x = self.embed()
        for layer in range(2):
            h = self.RMSNormalization(x, self.values(WIDTH))
            parts = [self.project(h, heads * SIZE) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
            mixed = self.attend(*parts, *self.pasts[2 * layer : 2 * layer + 2])
            x = self.Add(x, self.Tanh(self.project(self.between(mixed), WIDTH)))
        self.nodes.append(helper.make_node("Identity", [self.project(x, VOCABULARY)], ["logits"]))

    def named(self, name, dtype, shape):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def size(self, value, axis):
        return self.Gather(self.Shape(value), s64(axis))

    def embed(self):
        return self.Gather(self.values(VOCABULARY, WIDTH), self.tokens)

    def project(self, x, outputs):
        return self.MatMul(x, self.values(WIDTH, outputs) / 8)

    def between(self, x):
        return x

    def angles(self):
        angles = self.values(POSITIONS, SIZE // 2)
        return np.cos(angles), np.sin(angles)

    def exported(self):
        return self.model("logits", *self.presents)

    def expected(self, tokens):
        """ONNX Runtime's logits for one prompt."""
        given = {
            "input_ids": s64([tokens]),
            "attention_mask": np.ones((1, len(tokens)), s64),
            "position_ids": np.arange(len(tokens))[None],
        }
        empty = np.zeros((1, KEY_HEADS, 0, SIZE), f32)
        feeds = {each.name: given.get(each.name, empty) for each in self.inputs}
        return run_peer(self.model("logits", *self.presents), feeds)[0][0]


class WrittenOut(Decoder):
    """As Optimum writes it, with learned positions."""

    def embed(self):
        return self.Add(
            super().embed(), self.Gather(self.values(POSITIONS, WIDTH), self.positions())
        )

    def positions(self):
        return self.named("position_ids", s64, ["batch", "tokens"])

    def heads(self, x):
        sizes = self.Concat(self.Shape(x, end=2), ints(-1, SIZE), axis=0)
        return self.Transpose(self.Reshape(x, sizes), perm=[0, 2, 1, 3])

    def cached(self, past, new):
        self.presents.append(self.Concat(past, self.heads(new), axis=-2))
        return self.presents[-1]

    def repeated(self, x):
        copies = self.Expand(self.Unsqueeze(x, ints(2)), ints(1, 1, HEADS // KEY_HEADS, 1, 1))
        return self.Reshape(copies, ints(0, HEADS, -1, SIZE))

    def sees(self, query, key):
        causal = self.LessOrEqual(key, query)
        if self.window is None:
            return causal
        return self.And(causal, self.Greater(key, self.Sub(query, s64(self.window))))

    def penalties(self):
        query = self.Unsqueeze(self.Range(self.past, self.total, s64(1)), ints(1))
        real = self.Unsqueeze(self.Cast(self.mask, to=TensorProto.BOOL), ints(1, 2))
        seen = self.And(self.sees(query, self.Range(s64(0), self.total, s64(1))), real)
        return self.Where(seen, f32(0), np.finfo(f32).min)

    def attend(self, q, k, v, past_keys, past_values):
        keys = self.repeated(self.cached(past_keys, k))
        values = self.repeated(self.cached(past_values, v))
        scores = self.MatMul(self.heads(q), self.Transpose(keys, perm=[0, 1, 3, 2]))
        weights = self.Softmax(self.Add(self.Mul(scores, f32(0.2)), self.penalties()))
        return self.merged(self.MatMul(weights, values))

    def merged(self, x):
        return self.Reshape(self.Transpose(x, perm=[0, 2, 1, 3]), ints(0, 0, -1))


class PositionsFromShapes(WrittenOut):
    """Its table is cut to the sequence's length, as in older exports."""

    def embed(self):
        table = self.Slice(
            self.values(POSITIONS, WIDTH), ints(0), self.Unsqueeze(self.total, ints(0))
        )
        positions = self.Unsqueeze(self.Range(self.past, self.total, s64(1)), ints(0))
        return self.Add(Decoder.embed(self), self.Gather(table, positions))


class StandardAttention(WrittenOut):
    def attend(self, q, k, v, past_keys, past_values):
        options = {"q_num_heads": HEADS, "kv_num_heads": KEY_HEADS, "softcap": 3.0}
        y, *presents = self.Attention(
            q, k, v, self.penalties(), past_keys, past_values, outputs=3, **options
        )
        self.presents += presents
        return y


class PromptOrOneToken(WrittenOut):
    """Its causal mask covers only the new tokens, and its cache leaves the head size free."""

    def named(self, name, dtype, shape):
        return super().named(name, dtype, ["size" if size == SIZE else size for size in shape])

    def attend(self, q, k, v, past_keys, past_values):
        steps = self.Range(s64(0), self.size(self.tokens, 1), s64(1))
        causal = self.Where(
            self.LessOrEqual(steps, self.Unsqueeze(steps, ints(1))), f32(0), f32(-1e9)
        )
        total = self.Add(self.Shape(past_keys, start=2, end=3), self.Shape(steps))
        bias = self.Add(self.ConstantOfShape(self.Concat(ints(1, 1, 1), total, axis=0)), causal)
        options = {"q_num_heads": HEADS, "kv_num_heads": KEY_HEADS}
        y, *presents = self.Attention(q, k, v, bias, past_keys, past_values, outputs=3, **options)
        self.presents += presents
        return y


class Quantized(WrittenOut):
    """As ONNX Runtime's dynamic quantizer writes it; with `is_exact`, in floats."""

    is_exact = False

    def project(self, x, outputs):
        levels = self.random.integers(0, 128, (WIDTH, outputs), np.uint8)
        scales = self.random.uniform(0.002, 0.004, outputs).astype(f32)
        if self.is_exact:
            return self.MatMul(x, (f32(levels) - 64) * scales)
        data, scale, zero_point = self.DynamicQuantizeLinear(x, outputs=3)
        sums = self.MatMulInteger(data, levels, zero_point, np.uint8(64))
        return self.Mul(self.Cast(sums, to=TensorProto.FLOAT), self.Mul(scale, scales))


class Merged(WrittenOut):
    """Its branch with a cache was traced for one token, and so has no causal mask."""

    is_traced = False

    def sees(self, query, key):
        return self.GreaterOrEqual(key, s64(0)) if self.is_traced else super().sees(query, key)

    def exported(self):
        def branch(net, name):
            graph = net.model("logits", *net.presents).graph
            return helper.make_graph(graph.node, name, [], graph.output, graph.initializer)

        traced = type("Traced", (Merged,), {"is_traced": True})()
        outputs = [f"present.{index}" for index in range(len(self.presents))]
        whole = Net(self.opset)
        whole.inputs = [
            *self.inputs,
            helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1]),
        ]
        branches = {"then_branch": branch(traced, "then"), "else_branch": branch(self, "else")}
        for graph in branches.values():
            graph.node[-1].output[0] = graph.output[0].name = "branch_logits"
        whole.nodes = [
            helper.make_node("If", ["use_cache_branch"], ["logits", *outputs], **branches)
        ]
        return whole.model("logits", *outputs)


class GroupedQuery(Decoder):
    """As ONNX Runtime GenAI's builder writes it."""

    def operands(self, q, k, v):
        return self.Concat(q, k, v, axis=2), "", ""

    def further_inputs(self):
        return self.angles()

    def attend(self, q, k, v, *pasts):
        last = self.Sub(self.ReduceSum(self.mask, ints(1), keepdims=0), s64(1))
        lengths = [self.Cast(each, to=TensorProto.INT32) for each in (last, self.total)]
        further = self.further_inputs()
        options = {
            "num_heads": HEADS,
            "kv_num_heads": KEY_HEADS,
            "do_rotary": int(bool(len(further))),
        }
        options |= {"local_window_size": self.window or -1, "softcap": 4.0, **MICROSOFT}
        inputs = [*self.operands(q, k, v), *pasts, *lengths, *further]
        y, *presents = self.GroupQueryAttention(*inputs, outputs=3, **options)
        self.presents += presents
        return y


class NormalizedHeads(GroupedQuery):
    """The heads of all tokens share an axis for a while, and are rotated by a node of their own."""

    def embed(self):
        self.named("position_ids", s64, ["batch", "tokens"])
        return super().embed()

    def operands(self, q, k, v):
        def prepared(x, heads):
            x = self.RMSNormalization(self.Reshape(x, ints(0, -1, SIZE)), self.values(SIZE))
            x = self.Reshape(x, ints(0, -1, heads * SIZE))
            return self.RotaryEmbedding(x, "position_ids", *self.angles(), **MICROSOFT)

        return prepared(q, HEADS), prepared(k, KEY_HEADS), v

    def further_inputs(self):
        return ()


class TwoTables(GroupedQuery):
    """LongRoPE."""

    def further_inputs(self):
        def branch(name):
            names = [f"{name}{len(self.nodes)}_{index}" for index in range(2)]
            nodes = [
                helper.make_node("Constant", [], [each], value=numpy_helper.from_array(table))
                for each, table in zip(names, self.angles(), strict=True)
            ]
            return helper.make_graph(
                nodes, name, [], map(helper.make_empty_tensor_value_info, names)
            )

        is_long = self.Greater(self.total, s64(SHORT))
        return self.If(is_long, outputs=2, then_branch=branch("long"), else_branch=branch("short"))
