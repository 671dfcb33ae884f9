"""examples/batch_inference.py, on two worker processes that listen on 127.0.0.1."""

import runpy
import shutil
import sys
from pathlib import Path

import distributed
import numpy as np

import lowbit
from lowbit._cli.demo import DATA

EXAMPLE = Path(__file__).parents[2] / "examples" / "batch_inference.py"


def test_two_workers_give_the_bytes_of_one_process(demo_models, tmp_path, monkeypatch):
    def count_loads():
        load, lowbit.loads = lowbit._session._load, []
        lowbit._session._load = lambda *arguments: lowbit.loads.append(1) or load(*arguments)

    def loads_and_tasks(dask_worker):
        return len(lowbit.loads), dask_worker.state.executed_count

    class Watched(distributed.Client):
        def __enter__(self):
            self.run(count_loads)
            return super().__enter__()

        def __exit__(self, *error):
            workers.update(self.run(loads_and_tasks))
            super().__exit__(*error)

    workers = {}
    monkeypatch.setattr(distributed, "Client", Watched)
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo_models["int8"], "model.onnx")
    with np.load(DATA / "test_images.npz") as data:
        images = data["images"][:203].astype(np.float32) / 255
    np.save("x.npy", images)
    monkeypatch.setattr(sys, "argv", ["example", "model.onnx", "x.npy", "y.npy", "--batch", "10"])
    runpy.run_path(str(EXAMPLE))["main"]()

    (expected,) = lowbit.InferenceSession("model.onnx", threads=2).run(None, {"image": images})
    assert np.load("y.npy").tobytes() == expected.tobytes()
    assert [address.startswith("tcp://127.0.0.1:") for address in workers] == [True, True]
    assert all(loads == 1 and tasks > 1 for loads, tasks in workers.values())
