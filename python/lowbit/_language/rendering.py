"""The one process of template_worker.py that serves all of this process's models."""

import atexit
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from .._errors import Error, InvalidArgumentError, InvalidModelError, LimitExceededError
from . import extras


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self.lock = threading.Lock()

    def start(self) -> subprocess.Popen[bytes]:
        if self._process is not None and self._process.poll() is None:
            return self._process
        self.stop()
        extras.require("a chat template", "jinja2")
        script = Path(__file__).with_name("template_worker.py")
        # The current folder is left out, since it may be a model's.
        command = [sys.executable, "-I", "-S", str(script), *filter(None, map(str, sys.path))]
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the caller to handle.
            )
        except OSError as error:
            raise Error(f"cannot start Python to render the chat template: {error}") from None
        return self._process

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def ask(self, request: bytes) -> dict[str, str]:
        process = self.start()
        assert process.stdin
        assert process.stdout
        try:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(request + b"\n")
                process.stdin.flush()
            if (line := process.stdout.readline()).endswith(b"\n"):
                return dict(json.loads(line))
            status = process.wait()
        except BaseException:
            self.stop()  # Or its reply would be taken for that to the next request.
            raise
        if status == -signal.SIGPROF:
            return {"limit": "it takes too long"}
        return {"fault": f"the process that renders it ended with status {status}"}

    def disown(self) -> None:
        """A forked child starts its own."""
        if self._process is not None:
            self._process.returncode = 0
        self._process, self.lock = None, threading.Lock()


_worker = _Worker()
atexit.register(_worker.stop)
os.register_at_fork(after_in_child=_worker.disown)


def prepare() -> None:
    """Lets the worker start while the caller does something else."""
    with _worker.lock:
        _worker.start()


def render(template: str, variables: dict[str, Any]) -> str:
    request = json.dumps({"template": template, "variables": variables}).encode()
    with _worker.lock:
        ((kind, text),) = _worker.ask(request).items()
    if kind == "refusal":
        raise InvalidArgumentError(f"the chat template refuses these messages: {text}")
    if kind == "limit":
        raise LimitExceededError(f"the chat template was stopped: {text}")
    if kind == "fault":
        raise InvalidModelError(f"the chat template fails: {text}")
    return text
