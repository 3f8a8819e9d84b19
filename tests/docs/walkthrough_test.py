#!/usr/bin/python3 -B
"""walkthrough_test.py PAGE [TREE]: types its `console` blocks, and compares what they show.

In an installed TREE, it first types the page's "Install", except what needs sudo. Without one, the
built programs and a copy of the examples stand for that.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from markdown import blocks
from terminal import Terminal

SURICATA = os.environ.get("NICD_SURICATA")  # Where `./dev test-suricata` has unpacked it.


def environment(home):
    path = [os.path.abspath(each) for each in ("daemon", "tools/nicctl", "tools/nicsim")]
    variables = {"HOME": str(home), "PYTHONPATH": os.path.abspath("client/python"),
                 "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
    if SURICATA:
        path.append(f"{SURICATA}/usr/bin")
        variables["LD_LIBRARY_PATH"] = ":".join(
            f"{SURICATA}/{lib}/{os.uname().machine}-linux-gnu" for lib in ("lib", "usr/lib"))
    return {**variables, "PATH": ":".join([*path, "/usr/bin", "/usr/sbin"])}


def compare(command, shown, printed):
    patterns = [".*".join(map(re.escape, line.split("..."))) for line in shown]
    if len(printed) != len(shown) or not all(map(re.fullmatch, patterns, printed)):
        sys.exit("\n".join([f"$ {command}", *printed, "But the page shows:", *shown]))


def install(page, terminal):
    [block] = [each for each in blocks(page) if each.heading == "Install"]
    for command in block.text.splitlines():
        if not command.startswith("sudo "):
            compare(command, [], terminal.type(command, 0))


def walk(page, terminal):
    [directory] = map(Path, terminal.type("pwd", 1))
    typed = 0
    for block in blocks(page):
        if block.heading == "With Suricata" and not SURICATA:
            continue
        if saved := re.search(r"Save this as `([\w.]+)`:\Z", block.before):
            (directory / saved[1]).write_text(block.text)
        elif block.language == "console":
            for step in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
                command, *shown = step.splitlines()
                compare(command, shown, terminal.type(command, len(shown)))
                typed += 1
    assert typed > 0, "the page has no commands"
    compare("wait", [], terminal.finish())


# In /tmp, since a socket's path must be short.
with tempfile.TemporaryDirectory(prefix="nicd-", dir="/tmp") as scratch:
    home, text = Path(scratch), Path(sys.argv[1]).read_text()
    if sys.argv[2:]:
        bare = {"HOME": scratch, "PATH": "/usr/bin:/usr/sbin", "PYTHONUNBUFFERED": "1"}
        with Terminal(sys.argv[2], home, bare) as shell:
            install(text, shell)
            walk(text, shell)
    else:
        examples = shutil.copytree("client/examples", home / "examples")
        with Terminal(examples, home, environment(home)) as shell:
            walk(text, shell)
