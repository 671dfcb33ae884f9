"""Finds the sentences closest in meaning to a question, with an int8 MiniLM (23 MB).

pip install . huggingface_hub tokenizers
python examples/sentence_search.py "How do I make bread rise?" [FILE_OF_SENTENCES]
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import lowbit

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Leave the dough in a warm place until the yeast has doubled it.",
    "The night train to Vienna leaves from platform four.",
    "Cats sleep for up to sixteen hours a day.",
    "A flat tyre can be patched with a rubber square and some glue.",
    "The central bank raised interest rates again.",
    "Tomatoes need full sun and regular watering.",
]


def embed(session: lowbit.InferenceSession, tokenizer: Tokenizer, text: str) -> np.ndarray:
    """The mean of the tokens' vectors, at length 1."""
    encoding = tokenizer.encode(text)
    length = np.sum(encoding.attention_mask)  # Each text runs at its own length, without padding.
    ids = np.array([encoding.ids[:length]], np.int64)
    feeds = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    (tokens,) = session.run(None, feeds)
    mean = tokens[0].mean(axis=0)
    return mean / np.linalg.norm(mean)


def main() -> None:
    parser = argparse.ArgumentParser(description="Finds the sentences closest to a question.")
    parser.add_argument("question")
    parser.add_argument("file", nargs="?", type=Path, help="one sentence a line")
    args = parser.parse_args()
    sentences = args.file.read_text(encoding="utf-8").splitlines() if args.file else SENTENCES

    session = lowbit.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From version 1 of tokenizers.
        tokenizer = tokenizer.compile()

    question = embed(session, tokenizer, args.question)
    scores = [embed(session, tokenizer, sentence) @ question for sentence in sentences]
    for score, sentence in sorted(zip(scores, sentences, strict=True), reverse=True)[:3]:
        print(f"{score:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
