"""Writes a manual page and bash completion for each program, from its --help."""

import argparse
import dataclasses
import pathlib
import re
import subprocess


@dataclasses.dataclass
class Entry:
    term: str
    text: str


@dataclasses.dataclass
class Section:
    title: str
    lines: list[str] = dataclasses.field(default_factory=list)

    def entries(self) -> list[Entry]:
        """A row is a term, two or more spaces, and a text that deeper lines may continue."""
        result: list[Entry] = []
        for line in self.lines:
            if result and line.startswith(" " * 8):
                result[-1].text += " " + line.strip()
            else:
                term, _, text = line.strip().partition("  ")
                if "  " in text.strip():  # A list of words.
                    term, text = line.strip(), ""
                result.append(Entry(term, text.strip()))
        return result


class Help:
    """What `COMMAND --help` says, and the same for each of its subcommands."""

    def __init__(self, command: list[str]) -> None:
        text = subprocess.run([*command, "--help"], check=True, timeout=60, text=True,
                              stdout=subprocess.PIPE).stdout
        self.summary, *lines = text.strip().splitlines()
        self.usage: list[str] = []
        self.sections: list[Section] = []
        for line in filter(str.strip, lines):
            if not line.startswith(" ") and line.endswith(":"):
                self.sections.append(Section(line[:-1]))
            elif self.sections:
                self.sections[-1].lines.append(line)
            else:
                self.usage.append(line.removeprefix("Usage:").strip())
        self.subcommands = {
            entry.term: Help([*command, entry.term])
            for section in self.sections if section.title == "Subcommands"
            for entry in section.entries()
        }

    def flags(self) -> list[str]:
        terms = [entry.term for section in self.sections for entry in section.entries()]
        found = re.findall(r"(?<![\w-])--?\w[\w-]*", " ".join(self.usage + terms))
        return sorted({"--help", *found})


def roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-")


def synopsis(page: Help) -> list[str]:
    return [".nf", *map(roff, page.usage), ".fi"]


def rows(section: Section) -> list[str]:
    lines = []
    for entry in section.entries():
        term, text = roff(entry.term), roff(entry.text.strip())
        lines += [".TP", f"\\fB{term}\\fR", text] if entry.text else [".PP", term]
    return lines


def manual(name: str, page: Help, version: str, others: list[str]) -> list[str]:
    summary = page.summary[0].lower() + page.summary[1:].rstrip(".")
    lines = [f'.TH {name.upper()} 1 "" "nicd {version}" "nicd manual"', ".nh", ".ad l",
             ".SH NAME", f"{name} \\- {summary}", ".SH SYNOPSIS", *synopsis(page)]
    for section in page.sections:
        lines += [f'.SH "{section.title.upper()}"', *rows(section)]
    for command, subpage in page.subcommands.items():
        lines += [f'.SH "{name.upper()} {command.upper()}"', *synopsis(subpage),
                  ".PP", roff(subpage.summary)]
        for section in subpage.sections:
            lines += [f'.SS "{section.title}"', *rows(section)]
    return [*lines, '.SH "SEE ALSO"', ", ".join(f"\\fB{other}\\fR(1)" for other in others)]


def completion(name: str, page: Help) -> list[str]:
    cases = [f"      {command}) commands= flags='{' '.join(subpage.flags())}'; break ;;"
             for command, subpage in page.subcommands.items()]
    return [
        f"# Generated from `{name} --help`.",
        f"_{name}() {{",
        f"  local word commands='{' '.join(page.subcommands)}' flags='{' '.join(page.flags())}'",
        '  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do',
        "    case $word in",
        *cases,
        "      --) commands= flags=; break ;;",
        "    esac",
        "  done",
        "  [[ $2 != -* ]] || commands=$flags",
        '  mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$2")',
        "}",
        f"complete -o default -F _{name} {name}",
    ]


def write(path: pathlib.Path, lines: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes manual pages and bash completion.")
    parser.add_argument("version")
    parser.add_argument("share", type=pathlib.Path, help="PREFIX/share")
    parser.add_argument("programs", type=pathlib.Path, nargs="+")
    arguments = parser.parse_args()
    for program in arguments.programs:
        name, page = program.name, Help([str(program)])
        others = [other.name for other in arguments.programs if other != program]
        write(arguments.share / f"man/man1/{name}.1", manual(name, page, arguments.version, others))
        write(arguments.share / f"bash-completion/completions/{name}", completion(name, page))


if __name__ == "__main__":
    main()
