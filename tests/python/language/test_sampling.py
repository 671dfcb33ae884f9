"""The distributions that tokens are drawn from, and speculation, which must not change them."""

import numpy as np
import pytest
from tiny_language_models import CONFIGS, some_tokens, write_gguf

import lowbit

SHARES = np.array([0.05, 0.4, 0.1, 0.25, 0.02, 0.18])
DRAWS = 4000


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, SHARES),
        ({"temperature": 0.5}, SHARES**2),
        ({"temperature": 0}, [0, 1, 0, 0, 0, 0]),
        ({"top_k": 2}, SHARES * [0, 1, 0, 1, 0, 0]),
        ({"top_k": 100}, SHARES),
        ({"top_p": 0.7}, SHARES * [0, 1, 0, 1, 0, 1]),
        ({"top_p": 1e-9}, [0, 1, 0, 0, 0, 0]),
        ({"min_p": 0.2}, SHARES * [0, 1, 1, 1, 0, 1]),
        # Each step sees what the one before it left.
        ({"top_k": 3, "top_p": 0.7}, SHARES * [0, 1, 0, 1, 0, 0]),
        ({"temperature": 0.5, "min_p": 0.3}, SHARES**2 * [0, 1, 0, 1, 0, 0]),
        ({"repetition_penalty": 2}, SHARES ** [1, 2, 1, 2, 1, 1]),
        ({"repetition_penalty": 2, "repetition_window": 2}, SHARES ** [1, 1, 1, 2, 1, 1]),
    ],
)
def test_the_distribution(options, weights):
    samplers = (lowbit.Sampler(**{"temperature": 1} | options, seed=seed) for seed in range(DRAWS))
    tokens = [sampler.sample(np.log(SHARES), [1, 3, 3]) for sampler in samplers]
    expected = np.divide(weights, np.sum(weights))
    deviations = np.sqrt(expected * (1 - expected) / DRAWS)
    assert (np.abs(np.bincount(tokens, minlength=6) / DRAWS - expected) <= 4 * deviations).all()


def test_each_position_has_a_random_number_of_its_own():
    sampler = lowbit.Sampler(temperature=1, seed=1)
    tokens = np.array([sampler.sample([0, 0], [0] * length) for length in range(1000)])
    assert 0.44 < tokens.mean() < 0.56
    assert 0.44 < np.mean(tokens[1:] == tokens[:-1]) < 0.56


def test_the_penalty_divides_a_positive_logit_once():
    sampler = lowbit.Sampler(repetition_penalty=2)
    assert [sampler.sample([4, rival], [0, 0, 0]) for rival in (1.9, 2.1)] == [0, 1]


def test_a_token_of_minus_infinity_is_never_drawn():
    sampler = lowbit.Sampler(temperature=100, seed=0)
    assert {sampler.sample([-np.inf, 0, -np.inf], [0] * length) for length in range(50)} == {1}


@pytest.mark.parametrize(
    "options",
    [
        *({"temperature": value} for value in (-1, np.nan, "hot")),
        *({"top_k": -1}, {"top_p": 0}, {"top_p": 1.1}, {"min_p": 2}, {"repetition_penalty": 0}),
        *({"seed": -1}, {"max_tokens": -1}, {"stop": ""}, {"stop": [1]}, {"draft": "small.gguf"}),
    ],
)
def test_a_bad_option_is_named_at_once(model, options):
    with pytest.raises(lowbit.InvalidArgumentError, match=next(iter(options))):
        model.generate("a", **options)


def tokens_of(model, prompt, **options):
    generation = model.generate(prompt, max_tokens=80, **options)
    return list(generation), generation.tokens, generation.ending


def test_without_a_seed_texts_differ(model):
    assert len({"".join(tokens_of(model, "a", temperature=1)[0]) for _ in range(4)}) > 1


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    """It often agrees with the tiny Llama, and often does not."""
    path = write_gguf(tmp_path_factory.mktemp("draft") / "draft", CONFIGS["llama"], "Q4_0")
    return lowbit.LanguageModel(path, threads=1)


@pytest.mark.parametrize("name", ["llama", "gemma3", "phi3-longrope"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.1, "seed": 1},
        {"temperature": 0.7, "top_k": 3, "min_p": 0.1, "seed": 2},
        {"repetition_penalty": 1.1, "repetition_window": 5},
    ],
)
def test_speculation_changes_no_token(tiny, draft, name, options):
    model, prompt = lowbit.LanguageModel(tiny(name), threads=2), some_tokens(6) * 3
    context, sampler = model.context(), lowbit.Sampler(**options)
    expected, fed = [], prompt
    while len(expected) < 80:
        fed = [sampler.sample(context.feed(fed), context.tokens)]
        if fed[0] in model.stop_tokens:
            break
        expected += fed
    plain = tokens_of(model, prompt, speculate=False, **options)
    assert plain[1] == expected
    assert tokens_of(model, prompt, **options) == plain
    assert tokens_of(model, prompt, draft=draft, **options) == plain
    assert tokens_of(model, prompt, draft=model, **options) == plain


def test_guesses_are_made_and_both_kept_and_dropped(tiny, model, draft):
    def counts(model, draft):
        sampling = lowbit.Sampler()._sampling
        generator = lowbit._core.Generator(
            model.context()._context, some_tokens(6) * 3, sampling, 200, [], True, draft
        )
        while generator.next(False):
            pass
        return generator.accepted, generator.guessed

    assert counts(lowbit.LanguageModel(tiny("gemma3")), None)[0] > 0
    accepted, guessed = counts(model, draft._engine)
    assert 0 < accepted < guessed


def test_a_draft_with_another_vocabulary_or_a_shorter_context(model, tiny, tmp_path):
    config = CONFIGS["llama"] | {"vocab_size": 300}
    other = lowbit.LanguageModel(write_gguf(tmp_path / "m", config))
    # The sizes of one family pad their vocabularies differently.
    assert tokens_of(model, [1, 399], draft=other) == tokens_of(model, [1, 399])
    assert tokens_of(other, [1, 2], draft=model) == tokens_of(other, [1, 2])
    short = lowbit.LanguageModel(tiny(), context_length=8)
    assert tokens_of(model, "a", draft=short) == tokens_of(model, "a")
