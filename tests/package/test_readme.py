"""The README's code, with the wheel for Python and the installed package for C++."""

import pytest
from commands import ROOT, CheckError
from readme import run_page


@pytest.fixture
def checkout(installed_wheel, tmp_path):
    """What the README's examples use of a checkout in which `make demo` has run."""
    links = {
        ".venv": installed_wheel,
        "python/lowbit/demo_data": next(installed_wheel.glob("lib/*/*/lowbit/demo_data")),
        "build/release": ROOT / "build/dev",
    }
    for name, target in links.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(target)
    return tmp_path


def test_the_readme(checkout):
    run_page((ROOT / "README.md").read_text(), checkout)


ACTIVATE = ("sh", "source .venv/bin/activate")
COMPILE = ("sh", "c++ -o a a.cpp\n./a")
BROKEN_PAGES = {
    "This failed: lowbit inspekt": [ACTIVATE, ("sh", "lowbit inspekt\ntrue")],
    "This failed: false && true": [("sh", "false && true")],
    "This failed: false [|] true": [("sh", "false | true")],
    "No rule to make target": [("sh", "make dmeo")],
    "no attribute 'Sesion'": [ACTIVATE, ("python", "import lowbit\nlowbit.Sesion")],
    'nothing printed "3"': [ACTIVATE, ("python", "print(1 + 1)  # prints 3")],
    "This failed: c[+][+]": [("cpp", "// a.cpp\nint main() { return x; }"), COMPILE],
    "This failed: ./a": [("cpp", "// a.cpp\nint main() { return 1; }"), COMPILE],
    "no command compiles b.cpp": [("cpp", "// b.cpp\nint main() {}")],
    "cannot run this block": [("cpp", "int main() {}")],
    "no block": [],
}


@pytest.mark.parametrize("fault", BROKEN_PAGES)
def test_a_broken_block_fails(checkout, fault):
    page = "".join(f"```{language}\n{code}\n```\n" for language, code in BROKEN_PAGES[fault])
    with pytest.raises(CheckError, match=fault):
        run_page(page, checkout)
