"""Measures how near MiniLM's sentence embeddings stay to the float model's in 4 bits.

It calibrates on sentences of Debian's common licences. A figure is the mean cosine over 40 other
texts. The quotations are those of Debian's package `fortunes`.
"""

import argparse
import re
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from transformers import AutoTokenizer

import lowbit
import report
from model_suite.encoders import MINILM

LICENCES = Path("/usr/share/common-licenses"), ("GPL-3", "MPL-2.0", "GFDL-1.3")
SUBJECTS = "science", "people", "food", "sports", "politics", "literature", "work"
JUDGED = 40
Tokens = list[int]


def sentences(text: str) -> list[str]:
    """Those of ordinary length that are nearly all words, each once, in a seeded order."""
    found = [
        each
        for each in dict.fromkeys(re.split(r"(?<=[.?!]) ", " ".join(text.split())))
        if 25 < len(each) < 250 and sum(x.isalpha() or x == " " for x in each) > 0.92 * len(each)
    ]
    np.random.default_rng(0).shuffle(found)
    return found


def joined(folder: Path, names: tuple[str, ...]) -> str:
    return " ".join((folder / name).read_text(encoding="utf-8") for name in names)


def feeds_of(tokens: Tokens) -> dict[str, NDArray[np.int64]]:
    ids = np.array([tokens])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def embeddings(model: str | Path, texts: list[Tokens]) -> NDArray[np.float32]:
    session = lowbit.InferenceSession(model, threads=1)
    means = np.array([session.run(None, feeds_of(each))[0][0].mean(0) for each in texts])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fortunes", type=Path, default=Path("/usr/share/games/fortunes"))
    fortunes = parser.parse_args().fortunes
    source = hf_hub_download(MINILM, "onnx/model.onnx")
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    texts = joined(*LICENCES), " ".join(topics.values()), joined(fortunes, SUBJECTS)
    licences, manual, quotations = (
        tokenizer(sentences(text.replace("%", " ")))["input_ids"] for text in texts
    )
    short = [[*each[: 2 + i % 6], each[-1]] for i, each in enumerate(quotations[:JUDGED])]
    judged = [licences[-JUDGED:], manual[-JUDGED:], quotations[-JUDGED:], short]
    expected = [embeddings(source, each) for each in judged]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "minilm.onnx")
        for count in (0, 10, 100):
            samples = [feeds_of(each) for each in licences[:count]] or None
            size = lowbit.quantize_model(source, target, samples, mode="weight4").target_bytes
            pairs = zip(expected, (embeddings(target, each) for each in judged), strict=True)
            cosines = (f"{(theirs * ours).sum(1).mean():.3f}" for theirs, ours in pairs)
            name = f"{count} sentences of licences" if count else "No samples"
            rows.append([name, f"{size / 1e6:.1f}", *cosines])
    sets = "Cosine: licences", "Python's manual", "Quotations", "1 to 6 tokens"
    print(report.table(["MiniLM-L6 in `weight4`", "Size, MB", *sets], rows))


if __name__ == "__main__":
    main()
