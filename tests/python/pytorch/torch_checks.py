"""What the tests of lowbit.torch share."""

import torch
from torch import nn

import lowbit.torch


def compiled(model, **settings):
    return torch.compile(model, backend="lowbit", **settings)


def agrees(ours, model, *inputs, fallbacks=()):
    """Compares a compiled model with the eager one, and checks which operators PyTorch ran."""
    torch.testing.assert_close(ours(*inputs), model(*inputs), rtol=1e-4, atol=1e-5)
    report = lowbit.torch.explain(ours, *inputs)
    assert {each.op for each in report.fallbacks} == set(fallbacks), report
    assert report.nodes
    return report


def sqnr(ours, expected):
    assert ours.shape == expected.shape
    expected = expected.double()
    return float(20 * torch.log10(expected.norm() / (ours.double() - expected).norm()))


def perceptron(width=64):
    return nn.Sequential(nn.Linear(width, 128), nn.ReLU(), nn.Linear(128, 32)).eval()


def convolutional():
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 10),
    )
    model(torch.randn(8, 3, 16, 16) * 2 + 1)  # Moves the running statistics.
    return model.eval()


def tiny_bert():
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    return BertModel(BertConfig(vocab_size=200, num_hidden_layers=1, **sizes)).eval()


def padded_tokens(batch, length):
    mask = torch.arange(length) < length - torch.arange(batch)[:, None]
    return {"input_ids": torch.randint(200, (batch, length)), "attention_mask": mask.long()}
