#!/usr/bin/python3 -B
"""Installs the package as a user would, with no network."""

import os
import shutil
import sys
import unittest
from subprocess import check_call, check_output

from harness import DaemonTest, frame

SOURCES = ["MANIFEST.in", "VERSION", "pyproject.toml", "setup.py"]
PROGRAM = """
import importlib.resources, nicd, sys
assert nicd.__file__.startswith(sys.prefix)
assert (importlib.resources.files(nicd) / "py.typed").is_file()
reader = nicd.Reader("f")
print("ready", file=sys.stderr)
print(reader.receive().udp.payloads.rows().tobytes().decode())
"""


class Install(DaemonTest):
    def test_from_a_git_url_and_from_a_wheel(self):
        del os.environ["PYTHONPATH"]
        source, python = self.dir / "source", self.dir / "venv/bin/python"
        for folder in "client", "shm":
            shutil.copytree(folder, source / folder, ignore=shutil.ignore_patterns("*.so"))
        for name in SOURCES:
            shutil.copy(name, source)
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in ["init", "-q"], ["add", "."], ["commit", "-qm", "Source"]:
            check_call(git + command)
        commit = check_output([*git, "rev-parse", "HEAD"], text=True).strip()
        check_call([sys.executable, "-m", "venv", "--system-site-packages", "--without-pip",
                    self.dir / "venv"])
        pip = [python, "-m", "pip", "--isolated", "-q", "--cache-dir", self.dir / "cache"]
        install = [*pip, "install", "--no-index", "--no-build-isolation"]
        self.add_flow()

        check_call([*install, f"git+file://{source}@{commit}"])
        self.check_receives(python)

        # pip keeps the wheel that it built from a commit, which saves compiling again.
        [wheel] = (self.dir / "cache").rglob("nicd-*-py3-none-linux_*.whl")
        check_call([*pip, "uninstall", "-y", "nicd"])
        check_call([*install, wheel])
        self.check_receives(python)

    def check_receives(self, python):
        program = self.spawn([python, "-c", PROGRAM], "ready")
        self.inject([frame(b"hello")])
        self.assertEqual(program.communicate()[0], "hello\n")


unittest.main()
