import numpy as np
import pytest

import lowbit


@pytest.fixture
def normal():
    """Gives seeded float32 arrays."""
    random = np.random.default_rng(0)
    return lambda *shape: random.standard_normal(shape).astype(np.float32)


@pytest.fixture(params=["fixed", "free"])
def run(request):
    """Builds `function(g, *inputs)` and runs it. With free axes, only the last one has a size."""

    def run(function, *arrays):
        g, feeds, inputs = lowbit.GraphBuilder(), {}, []
        for array in arrays:
            name, dtype = f"x{len(feeds)}", array.dtype
            if isinstance(array, lowbit.QuantizedTensor):
                dtype = lowbit.Encoding(dtype, array.scale, array.zero_point)
                array = array.int_repr()
            free = [None] * (array.ndim - 1) + list(array.shape[-1:])
            inputs.append(g.input(name, dtype, free if request.param == "free" else array.shape))
            feeds[name] = array
        results = function(g, *inputs)
        values = results if isinstance(results, list) else [results]
        for index, value in enumerate(values):
            g.output(f"y{index}", value)
        session = g.build(threads=1)
        outputs = session.run(None, feeds)
        for value, output in zip(values, outputs, strict=True):
            if value.shape is not None:
                assert all(a in (None, b) for a, b in zip(value.shape, output.shape, strict=True))
        run.nodes = session.describe({name: array.shape for name, array in feeds.items()})
        return outputs if isinstance(results, list) else outputs[0]

    return run
