"""A copy of the git checkout for a job to run in, so that later edits do not reach it."""

import os
import re
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hpcgen.errors import BadValue
from hpcgen.lifecycle.submissions import FOLDER, own_folder
from hpcgen.model import Snapshot
from hpcgen.units import format_size

MAX_FILES = 20_000
MAX_MEGABYTES = 500

# A linked cache would hold the bytecode of the edited files.
_NEVER_LINKED = frozenset({FOLDER, "__pycache__"})
# Templates for .gitignore list these. They are made only for a job that names them.
_OF_TOOLS = re.compile(
    r"[._].*|.*/_.*|build|dist|(develop-)?eggs|downloads|lib(64)?|parts|sdist|var|.*wheels|htmlcov|cover|instance|target"
    r"|v?env.*|ENV|site|cython_debug|profile_default|node_modules|marimo/.*|bin|obj|CMake.*"
)
_LITERAL = re.compile(r"/?([\w.-]+(?:/[\w.-]+)*)(/\*{0,2})?")


class Checkout(NamedTuple):
    root: Path
    files: list[str]
    """Those that git does not ignore, from the root."""
    ignored: list[str]


def _git(folder: Path, *words: str, text: str = "") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", "-C", folder, *words], input=os.fsencode(text), capture_output=True)
    except OSError:
        raise BadValue("a snapshot needs git, which is missing", "Load it, or remove `snapshot`.") from None


def _listed(folder: Path, *options: str) -> Iterator[str]:
    """As git finds them, so that the caller can stop it."""
    with subprocess.Popen(["git", "-C", folder, "ls-files", "-z", *options], stdout=subprocess.PIPE) as git:
        assert git.stdout
        rest = b""
        while block := git.stdout.read(1 << 16):
            *names, rest = (rest + block).split(b"\0")
            yield from (os.fsdecode(name).rstrip("/") for name in names)
    if git.returncode:
        raise BadValue(f"git cannot list the files of {folder}")


def survey() -> Checkout:
    """The checkout that holds the current folder. Raises `BadValue` if there is none, or it is too large."""
    answer = _git(Path(), "rev-parse", "--show-toplevel")
    if answer.returncode:
        words = os.fsdecode(answer.stderr).strip()
        raise BadValue(f"a snapshot copies a git checkout, and git says: {words}", "Submit from inside one.")
    checkout, sizes = Checkout(Path(os.fsdecode(answer.stdout.removesuffix(b"\n"))), [], []), Counter[str]()
    _add(checkout, "", sizes)
    here = Path.cwd().relative_to(checkout.root)
    if any(here.is_relative_to(name) for name in checkout.ignored):
        raise BadValue(
            "git ignores this folder, so the copy would not have it", "Submit from a folder that it does not."
        )
    return checkout


def _add(checkout: Checkout, prefix: str, sizes: Counter[str]) -> None:
    folder = checkout.root / prefix
    for name in (prefix + each for each in _listed(folder, "--cached", "--others", "--exclude-standard")):
        path = checkout.root / name
        if FOLDER in path.parts[len(checkout.root.parts) :] or not os.path.lexists(path):
            continue
        if path.is_dir() and not path.is_symlink():  # a submodule, or another checkout
            if (path / ".git").exists():
                _add(checkout, f"{name}/", sizes)
            continue
        checkout.files.append(name)
        sizes[name.partition("/")[0]] += path.lstat().st_size
        _check_size(checkout, sizes)
    ignored = _listed(folder, "--others", "--ignored", "--exclude-standard", "--directory")
    checkout.ignored.extend(prefix + name for name in ignored)


def _check_size(checkout: Checkout, sizes: Counter[str]) -> None:
    if len(checkout.files) > MAX_FILES:
        limit, counts = f"{MAX_FILES:,} files", Counter(name.partition("/")[0] for name in checkout.files)
    elif sizes[checkout.files[-1].partition("/")[0]] and sizes.total() > MAX_MEGABYTES << 20:
        limit, counts = format_size(MAX_MEGABYTES), sizes
    else:
        return
    [(largest, _)] = counts.most_common(1)
    remedy = f"Add `/{largest}` to .gitignore, and if it is tracked, `git rm -r --cached` it. It is then linked."
    raise BadValue(f"the checkout is past a snapshot's limit of {limit}, mostly with {largest}", remedy)


def take(checkout: Checkout, jobs_text: str) -> str:
    """Returns its folder. `jobs_text` shows which ignored folders that do not exist yet the jobs may write to."""
    root = checkout.root
    folder = (
        own_folder(f"snapshots-{os.getuid()}").absolute() / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
    )
    code = folder / "code"
    try:
        (code / Path.cwd().relative_to(root)).mkdir(parents=True)
        for name in dict.fromkeys(checkout.files):
            _copy(root, code, name)
        for name in sorted({*checkout.ignored, *_make_ignored_folders(checkout, jobs_text)}):
            _link(root, code, name)
        (folder / "checkout").symlink_to(root)
        for name in ("awaited", "brought", "python"):
            (folder / name).mkdir()
        shutil.copyfile(Path(__file__).with_name("snapshot_site.py"), folder / "python/sitecustomize.py")
        (folder / "commit").write_text(_commit(root))  # last: the job's own files are those that are newer
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise BadValue(f"cannot copy {error.filename}: {error.strerror}") from None
    return str(folder)


def await_results(folder: str, others: Iterable[str]) -> None:
    """Has the jobs in one snapshot start with the results in the others."""
    for other in set(others) - {folder}:
        try:
            Path(folder, "awaited", os.path.basename(other)).symlink_to(other)
        except FileExistsError:
            continue
        except OSError as error:
            raise BadValue(f"cannot write in {folder}: {error.strerror}") from None


def with_awaited(folder: str) -> list[str]:
    return [folder, *(str(link.readlink()) for link in Path(folder).glob("awaited/*"))]


def reopen(folder: str) -> Snapshot:
    try:
        root, commit = Path(folder, "checkout").readlink(), Path(folder, "commit").read_text()
        follows_others = any(Path(folder, "awaited").iterdir())
        return Snapshot(folder, str(root), os.path.relpath(Path.cwd(), root), commit, follows_others)
    except OSError:
        raise BadValue(f"the copy in {folder} is gone", "With --new-snapshot, today's code runs.") from None


def _copy(root: Path, code: Path, name: str) -> None:
    source, twin = root / name, code / name
    twin.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():  # which must lead to the same file, or to its copy
        target = Path(os.path.normpath(source.parent / source.readlink()))
        twin.symlink_to(code / target.relative_to(root) if target.is_relative_to(root) else target)
    elif source.is_file():
        shutil.copy2(source, twin)


def _link(root: Path, code: Path, name: str) -> None:
    twin = code / name
    if _NEVER_LINKED.isdisjoint(Path(name).parts) and not os.path.lexists(twin) and not _is_below_link(twin, code):
        twin.parent.mkdir(parents=True, exist_ok=True)
        twin.symlink_to(root / name)


def _is_below_link(path: Path, top: Path) -> bool:
    return any((top / parent).is_symlink() for parent in path.relative_to(top).parents)


def _make_ignored_folders(checkout: Checkout, jobs_text: str) -> list[str]:
    """A link to a missing folder would make `mkdir` fail, so the folder is made in the checkout."""
    root, wanted = checkout.root, set()
    rules = {root / name: (root / name).parent for name in checkout.files if os.path.basename(name) == ".gitignore"}
    for file, base in (rules | {root / ".git/info/exclude": root}).items():
        lines = os.fsdecode(file.read_bytes()).splitlines() if file.is_file() else []
        for found in filter(None, (_LITERAL.fullmatch(line.strip()) for line in lines)):
            is_named = bool(re.search(rf"(?<![\w.-]){re.escape(found[1])}/", jobs_text))
            if is_named or (found[2] and not _OF_TOOLS.fullmatch(found[1])):
                is_anchored = "/" in found[0].rstrip("/") or not Path.cwd().is_relative_to(base)
                wanted.add((base if is_anchored else Path.cwd()) / found[1])
    missing = [os.path.relpath(path, root) for path in wanted if not os.path.lexists(path)]
    asked = "".join(f"{name}/-\0" for name in missing if ".." not in Path(name).parts)
    confirmed = os.fsdecode(_git(root, "check-ignore", "-z", "--stdin", text=asked).stdout).split("/-\0")[:-1]
    for name in confirmed:
        (root / name).mkdir(parents=True, exist_ok=True)
    return confirmed


def _commit(root: Path) -> str:
    if not (commit := _git(root, "rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip()):
        return "a checkout with no commit"
    is_dirty = _git(root, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no").stdout
    return f"commit {commit}, {'dirty' if is_dirty else 'with no tracked file changed'}"
