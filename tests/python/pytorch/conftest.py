import pytest


def pytest_ignore_collect(config):
    """These files import PyTorch, which the other tests must do without."""
    return config.getoption("markexpr").strip() != "pytorch" or None


@pytest.fixture(autouse=True)
def fresh_pytorch():
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()
    threads = torch.get_num_threads()
    with torch.no_grad():
        yield
    torch.set_num_threads(threads)
