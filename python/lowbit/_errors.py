"""The exceptions that lowbit raises: one for each error code of the C++ library."""


class Error(Exception):
    """The base of lowbit's exceptions. The message names the cause and what was expected."""


class InvalidArgumentError(Error, ValueError):
    """A tensor, an option or an input is not what the call needs."""


class InvalidModelError(Error, ValueError):
    """The model is damaged or breaks the ONNX specification."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but lowbit does not implement it."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class LimitExceededError(Error, MemoryError):
    """A size overflows, or memory or another limit ran out."""


class CancelledError(Error):
    """The run was stopped through `RunOptions.terminate`."""
