"""Where a job's output goes while it runs, and afterwards."""

import contextlib
import os
import shutil


def log_paths(job, attributes, home):
    """The final path of "o" and of "e", or of the one that they are joined in."""
    paths = {}
    for letter, name in (("o", "Output_Path"), ("e", "Error_Path")):
        path = attributes[name].partition(":")[2]
        if letter in attributes["Keep_Files"] and "d" not in attributes["Keep_Files"]:
            sequence = job.partition(".")[0].replace("[", ".").rstrip("]")
            path = f"{home}/{attributes['Job_Name']}.{letter}{sequence}"
        paths[letter] = path + (f"{job}.{'OU' if letter == 'o' else 'ER'}" if path.endswith("/") else "")
    first = attributes["Join_Path"][0]
    return paths if first == "n" else {first: paths[first]}


class Logs:
    """The open files of one run. Raises OSError if a log that is written in place cannot be opened."""

    def __init__(self, job, attributes, home, spool, umask):
        self._paths = log_paths(job, attributes, home)
        self._spooled = {
            letter: spool / f"{job}.{letter}" for letter in self._paths if letter not in attributes["Keep_Files"]
        }
        self._mode = 0o666 & ~umask
        with contextlib.ExitStack() as stack:
            files = [
                stack.enter_context(open(path, "ab", buffering=0, opener=self._open))
                for path in (self._paths | self._spooled).values()
            ]
            self._files = stack.pop_all()
        self.output, self.error = files[0], files[-1]

    def _open(self, path, flags):
        return os.open(path, flags, self._mode)

    def spooled(self):
        return "".join(path.read_text(errors="replace") for path in self._spooled.values())

    def close(self):
        self._files.close()

    def deliver(self):
        """Copy what was spooled over its destination, and say whether all of it arrived."""
        arrived = True
        for letter, path in self._spooled.items():
            try:
                with path.open("rb") as source, open(self._paths[letter], "wb", opener=self._open) as target:
                    shutil.copyfileobj(source, target)
            except OSError:
                arrived = False
        return arrived


class Relay:
    """Carries tasks' output to a log by lines. An unfinished last line joins the next task's first, or is lost."""

    def __init__(self, log):
        self._log = log
        self._unfinished = {}  # by pipe
        self._left_over = b""

    def open_inlet(self):
        source, inlet = os.pipe()
        os.set_blocking(source, False)
        self._unfinished[source] = b""
        return inlet

    def pump(self):
        for source in list(self._unfinished):
            try:
                data = os.read(source, 1 << 20)
            except BlockingIOError:
                continue
            lines, newline, self._unfinished[source] = (self._unfinished[source] + data).rpartition(b"\n")
            if newline:
                self._log.write(self._left_over + lines + newline)
                self._left_over = b""
            elif not data:
                self._left_over += self._unfinished.pop(source)
                os.close(source)

    def close(self):
        self.pump()
        while self._unfinished:
            os.close(self._unfinished.popitem()[0])
