"""From Dynamo's graph to a function that runs it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from .collector import paused_collector
from .options import Options
from .report import Fallback, open_report


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="lowbit")` calls. `mode` is Inductor's, and is ignored."""
    settings = Options.of(options)
    results = graph.graph.output_node().all_input_nodes
    values = tree_leaves([node.meta.get("example_value") for node in results])
    if any(getattr(value, "requires_grad", False) for value in values):
        return _for_training(graph)

    with paused_collector():
        # These take a second to import, which only a user of torch.compile should pay.
        from torch._functorch.aot_autograd import aot_module_simplified

        from .fused_layers import open_fused_layers
        from .linear import mark_linear_layers
        from .translation import decompositions

        mark_linear_layers(graph, settings)
        open_fused_layers(graph)
        graph.recompile()
        compiled: Callable[..., Any] = aot_module_simplified(
            graph,
            example_inputs,
            inference_compiler=partial(_for_inference, settings),
            fw_compiler=_for_autograd,
            decompositions=decompositions(),
        )
    return compiled


def _for_inference(options: Options, module: GraphModule, _inputs: Sequence[Any]) -> Any:
    from .program import Program

    inputs: list[Node] = module.graph.find_nodes(op="placeholder")
    facts = torch._guards.TracingContext.get().fw_metadata
    weights = {inputs[index] for index in facts.static_input_indices}
    if len(facts.input_info) == len(inputs):
        pairs = zip(inputs, facts.input_info, strict=True)
        weights -= {node for node, info in pairs if info.mutates_data}
    return _boxed(Program(module, weights, options))


def _for_autograd(module: GraphModule, _inputs: Sequence[Any]) -> Any:
    return _boxed(_for_training(module))


def _boxed(function: Callable[..., Any]) -> Any:
    """AOTAutograd passes the arguments in a list."""

    def run(arguments: list[Any]) -> Any:
        return function(*arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _for_training(module: GraphModule) -> Callable[..., Any]:
    warnings.warn(
        "lowbit computes no gradients, so this graph stays in PyTorch. For inference, call the "
        "model under torch.no_grad() or torch.inference_mode().",
        stacklevel=2,
    )
    fallbacks = [
        Fallback(getattr(node.target, "__name__", str(node.target)), "gradients are required")
        for node in module.graph.nodes
        if node.op.startswith("call_")
    ]

    def run(*arguments: Any) -> Any:
        if report := open_report.get():
            report.fallbacks += fallbacks
        return module.forward(*arguments)

    return run
