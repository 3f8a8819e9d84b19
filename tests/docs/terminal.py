"""A shell that is typed into as a person would: each command waits for the last one's output."""

import os
import re
import select
import signal
import subprocess
from contextlib import suppress

PATIENCE = 120  # Only a test that fails waits for this long.
LATER_LOG = re.compile(r"[\d-]+ [\d:.]+ info: (?!nicd .* is ready)")


class Output:
    """Each command has its own, so that the order of lines does not depend on scheduling."""

    def __init__(self, path):
        os.mkfifo(path)
        self.fd = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self.lines = []
        self._rest = b""

    def read(self):
        with suppress(BlockingIOError):
            while True:
                *whole, self._rest = (self._rest + os.read(self.fd, 65536)).split(b"\n")
                self.lines += [line for line in map(bytes.decode, whole)
                               if not LATER_LOG.match(line)]


class Terminal:
    def __init__(self, directory, pipes, environment):
        self._pipes = pipes
        self._outputs = []
        self._jobs = []
        self._shell = subprocess.Popen(
            ["bash"], cwd=directory, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()
        for output in self._outputs:
            os.close(output.fd)

    def type(self, command, count):
        """Returns once the command has, and `count` lines have come.

        The command's own lines are first, and then each background job's, oldest job first.
        """
        path = self._pipes / str(len(self._outputs))
        self._outputs.append(Output(path))
        self._shell.stdin.write(f"{{ {command}\n}} </dev/null &>{path}; echo $? $!\n".encode())
        self._await([self._shell.stdout], command)
        status, *job = self._shell.stdout.readline().decode().split()
        if command.endswith("&"):
            self._jobs += job
        while len(self._read()) < count and status == "0":
            self._await([output.fd for output in self._outputs], command)
        lines = self._read()
        assert status == "0", f"`{command}` gave status {status}, and printed {lines}"
        for output in self._outputs:
            output.lines.clear()
        return lines

    def finish(self):
        """Requires every job to end well, and returns what they have printed since."""
        return [line for job in self._jobs for line in self.type(f"wait {job}", 0)]

    def _read(self):
        for output in self._outputs:
            output.read()
        *earlier, last = self._outputs
        return [line for output in (last, *earlier) for line in output.lines]

    def _await(self, files, command):
        ready, _, _ = select.select(files, [], [], PATIENCE)
        assert ready, f"waited in vain after `{command}`, which printed {self._read()}"
