"""`lowbit chat` and `lowbit generate`, and `inspect` and `bench` on language models."""

import io
import json
import re
import signal
import subprocess
import sys

import pytest
from tiny_language_models import rewrite, write_reciter

import lowbit
from lowbit._cli import display, main


@pytest.fixture
def run(capsys, monkeypatch):
    """Gives the exit status, standard output and standard error."""

    def run(*arguments, typed="", terminal=False):
        keyboard = io.TextIOWrapper(io.BytesIO(typed.encode(errors="surrogateescape")), "utf-8")
        keyboard.isatty = lambda: terminal
        monkeypatch.setattr(sys, "stdin", keyboard)
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("reciter") / "m", "Hi é!")


@pytest.fixture(scope="module")
def repeater(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("repeater") / "m", "xyz", ending=10)


def test_generate_streams_the_text_and_tells_the_speed(run, reciter):
    status, out, err = run("generate", reciter, "\nH")
    assert (status, out) == (0, "i é!\n")
    assert re.fullmatch(r"\[prompt: 2 tokens at .* answer: 5 tokens at [\d.]+ tokens/s\]\n", err)
    assert run("generate", reciter, "-", typed="\ufeffa\n")[:2] == (0, "Hi é!\n")
    assert run("generate", reciter, "a", "--chat", "--stop", "é")[:2] == (0, "Hi \n")


def test_generate_takes_the_options_of_the_library(run, tiny):
    options = {"temperature": 0.9, "top_k": 9, "top_p": 0.9, "min_p": 0.01, "seed": 5}
    options |= {"repetition_penalty": 1.2, "repetition_window": 8, "max_tokens": 20}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    more = ["--system", "Be brief", "--cache", "int8", "--draft", tiny("qwen2"), "--json"]
    report = json.loads(run("generate", tiny(), "Hello", *flags, *more)[1])
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hello"}]
    expected = lowbit.LanguageModel(tiny(), cache="int8").generate(messages, **options)
    assert (report["text"], report["tokens"]) == ("".join(expected), expected.tokens)


def test_the_models_text_cannot_drive_the_terminal(run, tmp_path):
    text = "\x1b[2J\r\x07\u202e\x9b\ta"
    path = write_reciter(tmp_path / "m", text)
    assert run("chat", path, typed="Hello\n")[1] == "\\x1b[2J\\r\\x07\\u202e\\x9b\ta\n"
    assert json.loads(run("generate", path, "\n", "--json")[1])["text"] == text


def test_generate_says_when_the_context_cut_it_short(run, repeater):
    status, out, err = run("generate", repeater, "\n", "--context-length", 9)
    assert (status, out[:8]) == (1, "xyz\nxyz\n")
    assert "lowbit: error: the text was cut short, since the context is full at 9 tokens" in err


def test_ctrl_c_ends_generate_by_its_signal(repeater, tmp_path):
    endless = rewrite(repeater, tmp_path / "m.gguf", {"llama.context_length": 1 << 20})
    command = [sys.executable, "-m", "lowbit", "generate", endless, "\n", "--threads", "1"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A shell's background job ignores the signal, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"xyz\n"
        process.send_signal(signal.SIGINT)
        _, err = process.communicate()
    assert process.returncode == -signal.SIGINT
    assert re.fullmatch(rb"\[prompt: .*\]\n", err)


def test_chat_reuses_the_earlier_turns(run, reciter):
    status, out, err = run("chat", reciter, typed="a\r\n\nb\n/clear\nc\n/exit\nd\n")
    assert (status, out) == (0, "Hi é!\n" * 3)
    # The first prompt and answer, and after /clear only "<|im_start|>user\n".
    assert re.findall(r"(\d+) more reused", err) == [str(20 + 6), "6"]


def test_chat_forgets_the_oldest_turns_when_full(run, reciter):
    status, out, err = run("chat", reciter, "--context-length", 100, typed="a\n" * 7)
    assert (status, out) == (0, "Hi é!\n" * 7)
    assert "[forgot the oldest" in err


def test_chat_goes_on_after_an_answer_that_fills_the_context(run, repeater):
    status, _, err = run("chat", repeater, "--context-length", 40, typed="a\nb\n")
    assert (status, err.count("the context is full"), err.count("forgot")) == (0, 2, 1)


def test_a_message_that_is_too_long_loses_nothing(run, reciter):
    typed = f"a\n{'b' * 300}\nc\n"
    status, out, err = run("chat", reciter, typed=typed, terminal=True)
    assert (status, out.count("Hi é!")) == (0, 2)
    assert "the context is full at 256" in err
    assert "26 more reused" in err
    assert run("chat", reciter, typed=typed)[:2] == (1, "Hi é!\n")


def test_ctrl_c_stops_only_the_answer_in_a_terminal(run, reciter, monkeypatch):
    pieces = []

    def interrupting(piece):
        pieces.append(piece)
        if len(pieces) == 3:
            raise KeyboardInterrupt
        return piece

    monkeypatch.setattr(display, "printable_lines", interrupting)
    status, out, err = run("chat", reciter, typed="a\nb\n", terminal=True)
    assert (status, out.split()) == (0, [">", "Hi", ">", "Hi", "é!", ">"])
    assert "[stopped]" in err


def test_inspect(run, tiny):
    report = json.loads(run("inspect", tiny(), "--json")[1])
    assert report["metadata"]["general.architecture"] == "llama"
    assert {each["type"]: each["tensors"] for each in report["weights"]} == {"F32": 5, "Q8_0": 16}
    status, out, _ = run("inspect", tiny().with_suffix(""))
    assert status == 0
    assert all(text in out for text in ("llama.block_count", "Q8_0", report["nodes"][-1]["kernel"]))


def test_bench(run, tiny, tmp_path):
    options = ["--prompt-tokens", 9, "--new-tokens", 2, "--rounds", 2, "--threads", 1]
    report = json.loads(run("bench", tiny(), *options, "--json")[1])
    assert (report["prompt"]["tokens"], len(report["generation"]["rounds"])) == (9, 2)
    status, out, _ = run("bench", tiny(), "--profile", "--trace", tmp_path / "trace.json")
    assert (status, "tokens/s" in out, "GOP/s" in out) == (0, True, True)
    assert json.loads((tmp_path / "trace.json").read_text())


def test_mistakes(run, tiny, relu, tmp_path):
    plain = rewrite(tiny(), tmp_path / "plain.gguf", {"tokenizer.chat_template": None})
    for arguments, expected, words in [
        (["chat", plain], 1, "`lowbit generate`"),
        (["chat", tmp_path / "absent.gguf"], 1, "absent.gguf"),
        (["chat", relu], 1, "relu.onnx"),
        (["chat", tiny()], 1, "not valid Unicode"),
        (["generate", tiny(), "-"], 1, "not UTF-8"),
        (["generate", tiny(), "a", "--top-p", 2], 2, "top_p"),
        (["bench", tiny(), "--against", "onnxruntime"], 2, "--against"),
        (["bench", tiny(), "--prompt-tokens", 256], 1, "do not fit"),
        (["bench", tiny(), "--trace", tiny()], 1, "--trace"),
        (["bench", relu, "--new-tokens", 5], 2, "--new-tokens"),
    ]:
        status, _, err = run(*arguments, typed="caf\udce9\n")
        assert (status, err.count("\n")) == (expected, 1), err
        assert words in err
