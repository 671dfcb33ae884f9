"""`lowbit compare`, of language models."""

import argparse
import dataclasses

from ..._language import comparing
from ..._language.locating import locate
from .. import display, images
from . import is_language_model, is_text_file, refuse_options


def applies(args: argparse.Namespace) -> bool:
    """An ONNX file counts too, if the data is text and it has a tokenizer."""
    if is_language_model(args.reference) or is_language_model(args.quantized):
        return True
    if not is_text_file(args.data):
        return False
    folder = locate(str(args.reference)).tokenizer_folder
    return folder is not None and (folder / "tokenizer.json").exists()


def execute(args: argparse.Namespace) -> None:
    image_flags = dict.fromkeys(images.ImageOptions.from_args(args).flags()[:1], True)
    refuse_options({"--html": args.html, "--weight-cache": args.weight_cache, **image_flags})
    with display.progress_bar() as progress:
        quality = comparing.compare_language_models(
            str(args.reference),
            str(args.quantized),
            args.data,
            samples=args.samples or comparing.DEFAULT_SAMPLES,
            threads=args.threads or 0,
            progress=progress,
        )
    if args.json:
        display.as_json(dataclasses.asdict(quality))
        return
    change = quality.perplexity / quality.reference_perplexity - 1
    facts = {
        "KL divergence": f"{quality.kl_divergence:.3g} on average; "
        f"1% of tokens have over {quality.kl_divergence_p99:.3g}",
        "perplexity": f"{quality.reference_perplexity:.2f} to {quality.perplexity:.2f} "
        f"({change:+.1%})",
        "same top token": f"{quality.agreement:.1%}",
        "tokens": f"{quality.tokens:,} of {args.data}",
    }
    for heading, text in facts.items():
        display.line(f"{heading:16}{text}")
