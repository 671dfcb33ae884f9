"""Writing a file whole or not at all, with the permissions of the one that it replaces."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._errors import FileError
from ._files import naming

_ACCESS_LIST = "system.posix_acl_access"


def check_replaceable(target: Path) -> None:
    """Raises `FileError` unless `target` is absent, or a regular file that may be written."""
    with naming(target, "write"):
        try:
            mode = target.stat().st_mode
        except FileNotFoundError:
            if not (folder := real_path(target).parent).is_dir():
                shown = folder if target.is_symlink() else target.parent
                raise FileError(f"{target}: cannot write it: there is no folder {shown}") from None
            return
    if not stat.S_ISREG(mode):  # Renaming would replace a device or a pipe.
        kind = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
        raise FileError(f"{target} is {kind}; the output must be a file")
    if not mode & 0o222 or not os.access(target, os.W_OK):
        raise FileError(f"{target} is read-only; make it writable, or choose another output")


def real_path(target: Path) -> Path:
    """A link stays, and the file that it leads to is replaced, as with `cp`."""
    return Path(os.path.realpath(target))


@contextmanager
def private_folder(parent: Path) -> Iterator[Path]:
    """A temporary, hidden folder that no other user can enter."""
    with tempfile.TemporaryDirectory(prefix=".lowbit-", dir=parent) as folder:
        yield Path(folder)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Gives a path to write, in a private folder. That file then takes the place of `target`."""
    check_replaceable(target)
    real = real_path(target)
    # Beside the target, since a file can be renamed only within one file system.
    with naming(target, "write"), private_folder(real.parent) as folder:
        yield folder / real.name
        check_replaceable(target)
        move_into_place(folder / real.name, real, permissions_of=real)


def move_into_place(written: Path, target: Path, *, permissions_of: Path) -> None:
    with written.open("rb") as file:
        os.fsync(file.fileno())
    if permissions_of.exists():
        _copy_permissions(permissions_of, written)
    written.replace(target)


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    with suppress(OSError):  # A file system may have no access lists.
        if _ACCESS_LIST in os.listxattr(old):
            os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))
        else:
            os.removexattr(new, _ACCESS_LIST)  # It may have inherited the folder's.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(new, owner, group)
    mode = status.st_mode & 0o777
    if new.stat().st_gid != status.st_gid:
        mode &= 0o707 | (mode & 0o007) << 3  # Another group gets no more than everyone had.
    if mode != new.stat().st_mode & 0o777:  # A file system with one mode for all refuses chmod.
        new.chmod(mode)
