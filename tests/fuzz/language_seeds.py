"""Saves the tests' tiny language models, without their tokenizers, as seeds for the fuzzer.

Usage: language_seeds.py FOLDER
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
from tiny_language_models import CONFIGS, rewrite, write_gguf

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        for name, config in CONFIGS.items():
            whole = write_gguf(Path(scratch, name), config, "Q8_0")
            keys = [key for key in gguf.GGUFReader(whole).fields if key.startswith("tokenizer.")]
            rewrite(whole, folder / name, dict.fromkeys(keys))
