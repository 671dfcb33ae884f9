"""Times convolutions and products of seeded random shapes, in int8 and f32, on one thread.

No model of the suite has these shapes, so a choice of algorithm that suits only those shows here.
A cell gives the geometric mean of a family's ratios, then the worst. Times include the call from
Python, which costs ONNX Runtime more and so favours lowbit on tiny shapes. ONNX Runtime's float
convolutions include its changes of layout, except a depthwise one of a multiple of 16 channels.
Outputs are checked against float64 arithmetic.

The exit status is 1 if an output of lowbit is wrong, or if a shape is slower in int8 than in f32 by
more than 5%, which is the noise. Fewer than 30 shapes get a row each.
"""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Iterator

import report
from operator_race import cases, shapes
from operator_race.timing import round_times
from parts import Arguments, Measurement, Measurements, Part, matching, speedup

LEAST_RATIO = 0.95
MANY_SHAPES = 30
# Each heading's faster contestant, then its slower.
RATIOS = {
    "int8 over our f32": ("lowbit int8", "lowbit f32"),
    "int8 over ONNX Runtime": ("lowbit int8", "ONNX Runtime int8"),
    "f32 over ONNX Runtime": ("lowbit f32", "ONNX Runtime f32"),
}


def measure(name: str, args: Arguments) -> Measurement:
    from operator_race import with_lowbit, with_onnxruntime

    shape = dict(shapes.sweep(args.seed))[name]
    kinds = {"int8": cases.Int8Convolution, "f32": cases.FloatConvolution}
    if not shape.kernel:
        kinds = {"int8": cases.Int8Product, "f32": cases.FloatProduct}
    entries = {}
    for precision, kind in kinds.items():
        case = kind(**vars(shape))
        for module in (with_lowbit, with_onnxruntime):
            (call,) = getattr(module, case.kind)(case)
            entries[f"{call.library} {precision}"] = case, call
    times = round_times((call for _, call in entries.values()), args.rounds)
    return {
        key: {"rounds": times[call], "right": case.is_right(call.result())}
        for key, (case, call) in entries.items()
    }


def ratio(shape: Measurement, heading: str) -> float:
    return speedup(*(shape[key]["rounds"] for key in RATIOS[heading]))


def misses(_name: str, shape: Measurement) -> Iterator[str]:
    yield from (f"{key} is wrong" for key in RATIOS["int8 over our f32"] if not shape[key]["right"])
    if (value := ratio(shape, "int8 over our f32")) < LEAST_RATIO:
        yield f"int8 runs at {value:.2f}x the speed of f32"


def each_shape(measured: Measurements) -> str:
    def row(name: str, shape: Measurement) -> list[str]:
        time = report.microseconds(statistics.median(shape["lowbit int8"]["rounds"]))
        return [name, time, *(report.ratio(ratio(shape, heading)) for heading in RATIOS)]

    rows = (row(name, shape) for name, shape in measured.items())
    return report.table(["Shape", "int8, microseconds", *RATIOS], rows)


def render(measured: Measurements) -> str:
    if len(measured) < MANY_SHAPES:
        return each_shape(measured)
    families = defaultdict(list)
    for name, shape in measured.items():
        families[name.split(":")[0]].append(shape)

    def cell(family: list[Measurement], heading: str) -> str:
        ratios = [ratio(shape, heading) for shape in family]
        return " / ".join(map(report.ratio, (statistics.geometric_mean(ratios), min(ratios))))

    def summary(heading: str) -> str:
        ratios = {name: ratio(shape, heading) for name, shape in measured.items()}
        worst, count = min(ratios, key=ratios.get), sum(x < LEAST_RATIO for x in ratios.values())
        return (
            f"{heading}: below {LEAST_RATIO}x on {count} of {len(ratios)} shapes; "
            f"at worst {ratios[worst]:.2f}x ({worst})."
        )

    rows = ([name, *(cell(family, h) for h in RATIOS)] for name, family in families.items())
    table = report.table(["Mean / worst", *RATIOS], rows)
    return report.paragraphs(table, report.bullets(map(summary, RATIOS)))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="another gives other shapes")


PART = Part(
    __doc__,
    lambda args: matching(dict(shapes.sweep(args.seed)), args),
    measure,
    render,
    misses,
    rounds=9,
    packages=lambda _: ["onnxruntime", "onnx"],
    add_options=add_options,
)

if __name__ == "__main__":
    PART.main()
