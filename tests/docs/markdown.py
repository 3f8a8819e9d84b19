"""As much of Markdown as the manual uses."""

import re
from dataclasses import dataclass

FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    language: str
    text: str
    heading: str  # Of its section.
    before: str  # The page up to it.


def prose(page):
    return FENCED.sub("", page)


def headings(page):
    return re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)


def blocks(page):
    for match in FENCED.finditer(page):
        before = page[:match.start()]
        yield Block(match[1], match[2], headings(before)[-1], before.rstrip())


def links(page):
    without_code = re.sub(r"`[^`\n]*`", "", prose(page))
    return re.findall(r"\]\(([^)]*)\)", without_code)


def targets(page):
    """Each link of the file `page` that is no URL, with its path and its anchor."""
    for link in links(page.read_text()):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub names them."""
    names = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings(page)]
    return {f"{name}-{names[:i].count(name)}" if name in names[:i] else name
            for i, name in enumerate(names)}
