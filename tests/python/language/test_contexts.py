"""Mistakes get a clear error, after which the context is as it was."""

import numpy as np
import pytest
from tiny_language_models import some_tokens

import lowbit


@pytest.fixture
def model(tiny):
    return lowbit.LanguageModel(tiny(), threads=1, context_length=20)


def test_what_a_model_tells(model, tiny):
    assert (model.vocabulary_size, model.context_length, model.threads) == (400, 20, 1)
    assert lowbit.LanguageModel(tiny()).context_length == 256
    assert model.path == tiny()
    assert model.stop_tokens == [256, 258]
    assert sum(node.operations for node in model.describe()) > 2 * 400 * 64
    assert sum(node.seconds for node in model.profile(3, runs=2)) > 0


def test_the_shapes_of_logits(model):
    context = model.context()
    assert context.feed(np.array([1, 2], np.uint8)).shape == (400,)
    every = context.feed(iter([3, 4, 5]), every=True)
    assert (every.shape, every.dtype) == ((3, 400), np.float32)
    assert (len(context), context.tokens) == (5, [1, 2, 3, 4, 5])


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda context: context.feed([1, 400]), lowbit.InvalidArgumentError, "400"),
        (lambda context: context.feed([-1]), lowbit.InvalidArgumentError, "-1"),
        (lambda context: context.feed([2**70]), lowbit.InvalidArgumentError, "range"),
        (lambda context: context.feed([1.5]), lowbit.InvalidArgumentError, "integers"),
        (lambda context: context.feed([[1, 2]]), lowbit.InvalidArgumentError, "flat"),
        (lambda context: context.feed("text"), lowbit.InvalidArgumentError, "tokenize"),
        (lambda context: context.feed([]), lowbit.InvalidArgumentError, "token"),
        (lambda context: context.feed([1] * 11), lowbit.LimitExceededError, "20"),
        (lambda context: context.rewind(11), lowbit.InvalidArgumentError, "11"),
        (lambda context: context.rewind(-1), lowbit.InvalidArgumentError, "-1"),
    ],
)
def test_a_mistake_changes_nothing(model, mistake, error, words):
    tokens, context = some_tokens(20), model.context()
    context.feed(tokens[:10])
    with pytest.raises(error, match=words):
        mistake(context)
    np.testing.assert_array_equal(context.feed(tokens[10:]), model.context().feed(tokens))


def test_a_step_of_several_is_all_or_nothing(model, tiny):
    first, second = model.context(), model.context()
    stranger = lowbit.LanguageModel(tiny()).context()
    for contexts, tokens in [
        ([first, second], [[1], [2] * 21]),
        ([first, second], [[1], [400]]),
        ([first, second], [[1]]),
        ([first, first], [[1], [2]]),
        ([first, stranger], [[1], [2]]),
    ]:
        with pytest.raises(lowbit.Error):
            model.feed(contexts, tokens)
        assert len(first) == len(second) == 0
    assert model.feed([], []) == []


def test_a_context_keeps_its_model(tiny, model):
    context = lowbit.LanguageModel(tiny()).context()
    np.testing.assert_array_equal(context.feed([1, 2]), model.context().feed([1, 2]))


@pytest.mark.parametrize(
    "options", [{"cache": "int4"}, {"threads": -1}, {"context_length": 1.5}, {"memory_limit": 1000}]
)
def test_a_bad_option(tiny, options):
    with pytest.raises(lowbit.Error, match=next(iter(options))[:5]):
        lowbit.LanguageModel(tiny(), **options)
