"""Runs a model over a data set on a Dask cluster, with the same bytes as one process would give.

pip install ".[dask]"
python examples/batch_inference.py model.onnx inputs.npy outputs.npy [--scheduler tcp://HOST:8786]

The rows of inputs.npy feed the model's only input, and outputs.npy gets its first output. Workers
need lowbit but none of the files. Without --scheduler, two workers start on this machine.
"""

import argparse
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from distributed import Client, WorkerPlugin, get_worker

import lowbit


class Model(WorkerPlugin):
    """Dask unpickles a plugin once on each worker, also on one that joins or restarts later."""

    name = "lowbit-model"

    def __init__(self, session: lowbit.InferenceSession) -> None:
        self.session = session


def predict(batch: np.ndarray) -> np.ndarray:
    session = get_worker().plugins[Model.name].session  # All the worker's threads share it.
    return session.run(None, {session.get_inputs()[0].name: batch})[0]


def predict_all(client: Client, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The results in order. Few batches are under way, so the inputs may be larger than memory."""
    window = 4 * max(sum(client.nthreads().values()), 1)
    pending = deque()
    for batch in batches:
        pending.append(client.submit(predict, batch, pure=False))
        if len(pending) >= window:
            yield pending.popleft().result()
    yield from (future.result() for future in pending)


def read_batches(path: str, size: int) -> Iterator[np.ndarray]:
    """NumPy's map gives only the layout: touching it would end the process if the file shrank."""
    layout = np.load(path, mmap_mode="r")
    if not layout.flags.c_contiguous:
        yield from np.split(np.load(path), range(size, len(layout), size))
        return
    with Path(path).open("rb") as file:
        file.seek(layout.offset)
        for start in range(0, len(layout), size):
            part = layout[start : start + size]
            yield np.frombuffer(file.read(part.nbytes), part.dtype).reshape(part.shape)


def connect(scheduler: str | None) -> Client:
    if scheduler:
        return Client(scheduler)
    return Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Its health routes need a port.
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a model over a data set on a Dask cluster.")
    for name in ("model", "inputs", "outputs"):
        parser.add_argument(name)
    parser.add_argument("--scheduler", help="the address of a running cluster")
    parser.add_argument("--batch", type=int, default=64, help="rows a task (default: 64)")
    args = parser.parse_args()

    session = lowbit.InferenceSession(args.model, threads=1)  # Dask runs a task on each core.
    batches = read_batches(args.inputs, args.batch)
    with connect(args.scheduler) as client:
        client.register_plugin(Model(session))
        results = np.concatenate(list(predict_all(client, batches)))
    np.save(args.outputs, results)
    print(f"Wrote the results of {len(results)} rows to {args.outputs}")


if __name__ == "__main__":
    main()
