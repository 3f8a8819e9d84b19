"""Runs clang-tidy with Bazel's compiler flags, and remembers which sources were clean.

Usage, from the repository's root: tidy.py ACTIONS FILE..., where ACTIONS is `bazel aquery`'s JSON.
A header is checked through the sources that include it.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-16"
CACHE = Path.home() / ".cache/nicd/tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
FLAGS_WITH_A_PATH = ("-iquote", "-isystem", "-I", "-include")


@dataclass(frozen=True)
class Unit:
    """A source, and the flags that decide what it means. Paths are relative to the root."""

    source: Path
    flags: tuple[str, ...]

    def inputs(self) -> set[Path]:
        """The source and the project's headers that it may include, generated ones too."""
        directories = [Path(path) for flag, path in zip(self.flags, self.flags[1:])
                       if flag in FLAGS_WITH_A_PATH and "external/" not in path]
        found, pending = {self.source}, [self.source]
        while pending:
            current = pending.pop()
            for name in INCLUDE.findall(read(current)):
                path = resolve(os.fsdecode(name), (current.parent, *directories))
                if path is not None and path not in found:
                    found.add(path)
                    pending.append(path)
        return found

    def key(self, tool: bytes) -> str:
        """Names this check by its content, so that another checkout finds it too."""
        configs = [path / ".clang-tidy" for path in self.source.parents]
        digest = hashlib.sha256(tool + repr(self.flags).encode())
        for path in sorted(self.inputs()) + [path for path in configs if path.exists()]:
            digest.update(bytes(path) + hashlib.sha256(read(path)).digest())
        return digest.hexdigest()


@functools.cache
def read(path: Path) -> bytes:
    return path.read_bytes()


@functools.cache
def resolve(name: str, directories: tuple[Path, ...]) -> Path | None:
    paths = (Path(os.path.normpath(directory / name)) for directory in directories)
    return next((path for path in paths if path.is_file()), None)


def parse_action(arguments: list[str]) -> Unit:
    flags: list[str] = []
    for argument, following in zip(arguments, arguments[1:] + [""]):
        if argument in FLAGS_WITH_A_PATH:
            flags += [argument, following]
        elif argument.startswith("-I"):
            flags += ["-I", argument[2:]]
        elif argument.startswith(("-D", "-std=", "-m", "-fno-exceptions")):
            flags.append(argument)
    # Assertions are code too, and fortification needs an optimiser.
    flags = [flag for flag in flags if not flag.startswith(("-DNDEBUG", "-D_FORTIFY", "-D__"))]
    return Unit(Path(arguments[arguments.index("-c") + 1]), tuple(flags))


def select(units: dict[Path, Unit], files: list[Path]) -> list[Unit]:
    chosen = [units[path] for path in files if path in units]
    covered = {path for unit in chosen for path in unit.inputs()}
    for path in files:
        if path in covered:
            continue
        if unit := next((unit for unit in units.values() if path in unit.inputs()), None):
            chosen.append(unit)
            covered |= unit.inputs()
        else:
            print(f"clang-tidy: not checked, as nothing here compiles it: {path}", file=sys.stderr)
    return chosen


def check(unit: Unit, record: Path) -> bool:
    external = Path("bazel-out").resolve().parents[2] / "external"
    flags = [re.sub("^external/", f"{external}/", flag) for flag in unit.flags]
    result = subprocess.run([CLANG_TIDY, "--quiet", str(unit.source), "--", "-w", *flags],
                            capture_output=True, text=True, errors="replace")
    if result.returncode == 0:
        record.touch()
    else:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    actions = json.loads(Path(sys.argv[1]).read_text()).get("actions", [])
    units = {unit.source: unit for unit in (parse_action(a["arguments"]) for a in actions)
             if unit.source.parts[0] != "bazel-out"}
    chosen = select(units, [Path(path) for path in sys.argv[2:]])
    tool = subprocess.check_output([CLANG_TIDY, "--version"]).splitlines()[0]
    CACHE.mkdir(parents=True, exist_ok=True)
    records = {unit: CACHE / unit.key(tool) for unit in chosen}
    stale = [unit for unit in chosen if not records[unit].exists()]
    print(f"clang-tidy: {len(stale)} to check, {len(chosen) - len(stale)} known to be clean",
          file=sys.stderr)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(unit, records[unit]), stale))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
