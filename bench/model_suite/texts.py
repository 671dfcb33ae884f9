"""Text for the language models to read."""

import numpy as np
from numpy.typing import NDArray
from transformers import AutoTokenizer

# The opening of Alice's Adventures in Wonderland, by Lewis Carroll (1865, public domain).
PASSAGE = (
    "Alice was beginning to get very tired of sitting by her sister on the bank, and of having "
    "nothing to do: once or twice she had peeped into the book her sister was reading, but it had "
    'no pictures or conversations in it, "and what is the use of a book," thought Alice, "without '
    'pictures or conversations?" So she was considering in her own mind (as well as she could, for '
    "the hot day made her feel very sleepy and stupid), whether the pleasure of making a "
    "daisy-chain would be worth the trouble of getting up and picking the daisies, when suddenly a "
    "White Rabbit with pink eyes ran close by her."
)


def tokens(repository: str, length: int) -> NDArray[np.int64]:
    """The start of the passage, as a batch of one."""
    tokenizer = AutoTokenizer.from_pretrained(repository)
    ids = tokenizer(PASSAGE, truncation=True, max_length=length)["input_ids"]
    return np.array([ids], np.int64)
