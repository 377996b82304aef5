"""A command in the foreground of a pseudo-terminal."""

import contextlib
import os
import pty
import select
import subprocess

from tests.labs.clusters import wait_until


class Terminal:
    def __init__(self, words, folder, env):
        self.keyboard, screen = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        self.process = subprocess.Popen(["setsid", "--ctty", *words], cwd=folder, env=env, **streams)
        os.close(screen)
        self.shown = ""

    def expect(self, text):
        try:
            wait_until(lambda: text in self.read(), 60)
        finally:
            print(self.shown)

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def read(self):
        try:
            while select.select([self.keyboard], [], [], 0)[0]:
                self.shown += os.read(self.keyboard, 4096).decode(errors="replace")
        except OSError:  # the other side has closed
            pass
        return self.shown

    def ends_after(self, text):
        """Typed any faster, a Ctrl-C would also hit the interpreter on its way out."""
        self.type(text)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(3)
        return self.process.returncode is not None

    def status(self, timeout=60):
        wait_until(lambda: self.read() is not None and self.process.poll() is not None, timeout)
        self.read()
        os.close(self.keyboard)
        return self.process.returncode
