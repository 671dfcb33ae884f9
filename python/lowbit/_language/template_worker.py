"""A program that renders chat templates, with the settings of transformers.

A template is code from a model's file. Jinja's sandbox keeps it from the rest of Python, but not
from running for ever or filling the memory, which one filter or operator can do. So it runs here,
where the system limits both. Each line of standard input is a JSON request, and gets a line back.

This file is run by its path, and imports nothing of lowbit, so that it starts quickly.
"""

import contextlib
import functools
import json
import resource
import signal
import sys
import time
from typing import Any, NoReturn

_SECONDS = 1.0
_SECONDS_PER_BYTE = 1e-6
_MEMORY = 256 << 20
_MEMORY_PER_BYTE = 64
_OUTPUT = 1 << 20
_OUTPUT_PER_BYTE = 16


class _RefusalError(Exception):
    pass


def _refuse(message: object) -> NoReturn:
    raise _RefusalError(message)


def _to_json(value: object, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    """Jinja's own filter escapes HTML, and sorts keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _environment() -> Any:
    from jinja2 import ext, sandbox

    class GenerationTag(ext.Extension):
        """Marks the assistant's words for training, and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals |= {"raise_exception": _refuse, "strftime_now": time.strftime}
    return environment


def _limit_memory(more: int | None) -> None:
    """To that much more than is in use. Only Linux tells how much that is."""
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    with contextlib.suppress(OSError, ValueError), open("/proc/self/statm") as sizes:  # noqa: PTH123
        used = int(sizes.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (hard if more is None else used + more, hard))


def _reply(compiled: Any, line: bytes) -> dict[str, str]:
    request = json.loads(line)
    _limit_memory(_MEMORY + _MEMORY_PER_BYTE * len(line))
    # It counts this process's own time, so a busy machine does not set it off, and it ends the
    # process even inside one long operation.
    signal.setitimer(signal.ITIMER_PROF, _SECONDS + _SECONDS_PER_BYTE * len(line))
    try:
        text = compiled(request["template"]).render(request["variables"])
        if len(text) > _OUTPUT + _OUTPUT_PER_BYTE * len(line):
            return {"limit": f"it writes {len(text)} characters"}
        return {"text": text}
    except _RefusalError as error:
        return {"refusal": str(error)[:1000]}
    except MemoryError:
        return {"limit": "it takes too much memory"}
    except (RecursionError, OverflowError) as error:
        return {"limit": str(error)}
    except Exception as error:
        return {"fault": f"{type(error).__name__}: {error}"[:1000]}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        _limit_memory(None)


def _main() -> None:
    sys.path[:] = sys.argv[1:]
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    compiled = functools.lru_cache(maxsize=8)(_environment().from_string)
    for line in sys.stdin.buffer:
        print(json.dumps(_reply(compiled, line)), flush=True)


if __name__ == "__main__":
    _main()
