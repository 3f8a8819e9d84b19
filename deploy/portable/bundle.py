"""Makes an installed tree run on other distributions, by giving it the libraries that they lack.

The programs are the ones that Bazel built and the tests ran: nothing is compiled or linked again.
"""

import argparse
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

# These stay the host's. rdma-core must match its kernel, and the C and C++ runtimes its loader.
# The others have one soname everywhere, and so get the host's security updates.
FROM_HOST = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|ibverbs|mlx5"
                       r"|archive|crypto|elf|mnl|ssl|systemd|z))\.so\.\d+")
# What RHEL 9 has.
NEWEST = {"GLIBC": (2, 34), "GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)}
CONDITION_WAIT = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
# Their code is inside the programs, so no binary names them.
COMPILED_IN = ["libcli11-dev", "libstdc++6"]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def imports(binary: Path) -> list[tuple[str, str]]:
    """Each symbol that it takes from a library, and the version that it asks for."""
    return re.findall(r" UND (\S+)@(\S+)", run("readelf", "--wide", "--dyn-syms", binary))


def elf_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xf0)) & 0x0fffffff
    return value


def accept_older_condition_wait(binary: Path) -> None:
    """Asks for GCC 11's condition_variable::wait, if that is all it needs of GCC 12's library.

    The two differ only in whether a cancelled thread may unwind through them, and nicd cancels no
    thread. Every later libstdc++ has both.
    """
    new, old = b"GLIBCXX_3.4.30", b"GLIBCXX_3.4.11"
    if [name for name, version in imports(binary) if version == new.decode()] != [CONDITION_WAIT]:
        return
    versions = run("readelf", "--wide", "--version-info", binary).partition("Version needs")[2]
    [section] = re.findall(r"Offset: (0x\w+)", versions)
    [entry] = re.findall(rf"(0x\w+): +Name: {new.decode()} ", versions)
    [strings] = re.findall(r"\.dynstr +STRTAB +\w+ (\w+)", run("readelf", "-WS", binary))
    data = bytearray(binary.read_bytes())
    # An Elf64_Vernaux has the hash of the name at 0, and the name's place in .dynstr at 8.
    at = int(section, 16) + int(entry, 16)
    name = int(strings, 16) + struct.unpack_from("=I", data, at + 8)[0]
    assert data[name:name + len(new)] == new
    data[name:name + len(new)] = old
    struct.pack_into("=I", data, at, elf_hash(old))
    binary.write_bytes(data)


def too_new(binary: Path) -> list[str]:
    found = []
    for symbol, version in imports(binary):
        family, _, number = version.partition("_")
        if family in NEWEST and tuple(map(int, re.findall(r"\d+", number))) > NEWEST[family]:
            found.append(f"{binary.name} needs {symbol}@{version}")
    return found


def bundle(binaries: list[Path], directory: Path) -> dict[str, Path]:
    """Copies what they need into `directory`, and returns where each library came from."""
    own = {binary.name for binary in binaries}
    origins: dict[str, Path] = {}
    directory.mkdir()
    pending = list(binaries)
    while pending:
        binary = pending.pop()
        needed = [name for name in run("patchelf", "--print-needed", binary).split()
                  if name not in own and not FROM_HOST.fullmatch(name)]
        found = dict(re.findall(r"(\S+) => (/.*) \(0x", run("ldd", binary)))
        for name in sorted(set(needed) - set(origins)):
            if name not in found:
                sys.exit(f"bundle: {binary.name} needs {name}, which is not installed")
            origins[name] = Path(found[name])
            pending.append(Path(shutil.copyfile(origins[name], directory / name)))
        accept_older_condition_wait(binary)
        if needed:
            way = run("realpath", "--relative-to", binary.parent, directory).strip()
            run("patchelf", "--set-rpath", f"$ORIGIN/{way}".removesuffix("/."), binary)
    return origins


def copy_licences(origins: dict[str, Path], directory: Path) -> None:
    # dpkg knows a file under /lib or under /usr/lib, whichever its package chose.
    tails = {name: str(origin.resolve()).removeprefix("/usr") for name, origin in origins.items()}
    listing = run("dpkg-query", "--search", *(f"*{tail}" for tail in tails.values()))
    owners = {tail: package
              for package, tail in re.findall(r"^([^:]+)\S* (?:/usr)?(/.*)", listing, re.M)}
    packages = {package: ["(compiled in)"] for package in COMPILED_IN}
    for name, tail in sorted(tails.items()):
        packages.setdefault(owners[tail], []).append(name)
    directory.mkdir(parents=True)
    index = ["What nicd carries of other projects. Each is under the terms in the file named after",
             "its Debian source package, which `apt-get source NAME=VERSION` fetches.", ""]
    sources = run("dpkg-query", "--show", "--showformat",
                  "${Package} ${source:Package} ${source:Version}\n", *packages)
    for package, source, version in map(str.split, sorted(set(sources.splitlines()))):
        terms = Path(f"/usr/share/doc/{package}/copyright").read_text()
        (directory / source).write_text(terms)
        # Debian's files only refer to the most common licences.
        for name in re.findall(r"common-licenses/([\w.+-]*\w)", terms):
            if (common := Path("/usr/share/common-licenses", name).resolve()).exists():
                shutil.copyfile(common, directory / common.name)
        index += [f"{source} ({version})", *(f"  {name}" for name in packages[package])]
    (directory / "INDEX").write_text("\n".join(index) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Bundles the libraries of an installed tree.")
    parser.add_argument("prefix", type=Path)
    prefix = parser.parse_args().prefix
    binaries = sorted(filter(is_elf, prefix.rglob("*")))
    run("strip", "--strip-unneeded", *binaries)
    # Not lib/nicd itself, which nicsim and `nicctl run` may put on another program's search path.
    origins = bundle(binaries, prefix / "lib/nicd/bundled")
    problems = [line for path in prefix.rglob("*") if is_elf(path) for line in too_new(path)]
    if problems:
        sys.exit("\n  ".join(["bundle: these would not load with glibc 2.34 and GCC 11's "
                              "libstdc++; build on Debian 12:", *problems]))
    copy_licences(origins, prefix / "share/licenses/nicd/bundled")


if __name__ == "__main__":
    main()
