"""Writing results so that no text is lost, and nobody can read them who could not read their sources."""

import os
import stat
import zlib
from collections.abc import Iterable
from pathlib import Path

from hpcgen.errors import Origin, refusal
from hpcgen.files import STDIN

OWNER, GROUP, OTHERS = stat.S_IRWXU, stat.S_IRWXG, stat.S_IRWXO
EVERYONE = OWNER | GROUP | OTHERS
_NOT_EXECUTABLE = 0o666
_MAX_RESULT_BYTES = 64 << 20
_SEAL = "Checksum {:08x}: hpcgen replaces this file only while it is unedited."


def seal(text: str, comment: str = "# {}") -> str:
    """The text, with a last line by which it can be told from a copy that somebody has edited."""
    return f"{text}{comment.format(_SEAL.format(zlib.crc32(text.encode())))}\n"


def _is_sealed(content: bytes) -> bool:
    text, newline, last = content.removesuffix(b"\n").rpartition(b"\n")
    return last.strip(b"#<!-> ") == _SEAL.format(zlib.crc32(text + newline)).encode()


def check_replaceable(path: Path) -> None:
    """Refuses a file that holds anything but an unedited result."""
    if not path.is_file() or not (size := path.stat().st_size):
        return
    if size > _MAX_RESULT_BYTES or not _is_sealed(path.read_bytes()):
        message = "the file holds text that this hpcgen did not write, which would be lost"
        raise refusal(message, "Name another, or remove it first.", Origin(str(path)))


def readers(sources: Iterable[str], folder: Path) -> int:
    """The permission bits that a copy of the files may have in the folder."""
    allowed, above = EVERYONE, {folder.resolve(), *folder.resolve().parents}
    info = next(place for place in (folder, *folder.absolute().parents) if place.exists()).stat()
    group = info.st_gid if info.st_mode & stat.S_ISGID else os.getegid()
    for source in sources:
        path = Path("/dev/stdin" if source == STDIN else source)
        if not path.exists():
            continue
        allowed &= _admitted(path, stat.S_IROTH, group)
        if path.is_file():  # a closed folder hides it too, and the copy may lie outside that
            for parent in set(path.resolve().parents) - above:
                allowed &= _admitted(parent, stat.S_IXOTH, group)
    return allowed


def _admitted(path: Path, others_bit: int, group: int) -> int:
    info = path.stat()
    admits_group, admits_others = info.st_mode & others_bit << 3, info.st_mode & others_bit
    if admits_group and admits_others:
        return EVERYONE
    return OWNER | GROUP if admits_group and info.st_gid == group else OWNER


def create(path: str | Path, text: str, mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(text.encode())


def write_whole(path: Path, text: str, *, allowed: int = EVERYONE, executable: bool = False) -> None:
    """Write a file so that it holds either all of the text or what it held before."""
    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe, which must not be replaced
            path.write_bytes(text.encode())
            return
        target = Path(os.path.realpath(path))
        check_replaceable(path)
        draft = target.with_name(f".hpcgen-{os.urandom(6).hex()}")
        try:
            before = target.stat().st_mode if target.exists() else None
            create(draft, text, allowed & (before or (EVERYONE if executable else _NOT_EXECUTABLE)))
            if before:
                draft.chmod(allowed & before)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise refusal(f"cannot write it: {error.strerror}", origin=Origin(str(path))) from None
