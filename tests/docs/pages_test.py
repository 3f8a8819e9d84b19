#!/usr/bin/python3 -B
"""The manual's links, index and TOML."""

import re
import tomllib
import unittest
from pathlib import Path

from markdown import anchors, blocks, targets

# The checkout, and not Bazel's runfiles, since a page may link to any file.
ROOT = Path("README.md").resolve().parent
INDEX = ROOT / "docs/README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", *MANUAL]
CODE = "base capture client daemon deploy proto shm tests tools".split()


def exists(path, anchor):
    return path.exists() and (not anchor or path.is_file() and anchor in anchors(path.read_text()))


class Pages(unittest.TestCase):
    maxDiff = None

    def test_every_link_and_anchor_resolves(self):
        broken = [f"{page.relative_to(ROOT)}: {link}" for page in PAGES
                  for link, path, anchor in targets(page) if not exists(path, anchor)]
        self.assertEqual(broken, [])

    def test_the_index_lists_every_page(self):
        listed = {path for _, path, _ in targets(INDEX)}
        self.assertEqual([page for page in MANUAL if page not in listed], [INDEX])

    def test_the_readme_links_the_index(self):
        self.assertIn(INDEX, [path for _, path, _ in targets(ROOT / "README.md")])

    def test_every_page_that_the_code_names_exists(self):
        files = [file for folder in CODE for file in (ROOT / folder).rglob("*") if file.is_file()]
        missing = [f"{file.relative_to(ROOT)}: {page.decode()}" for file in files
                   for page in re.findall(rb"\bdocs/[\w/-]+\.md", file.read_bytes())
                   if not (ROOT / page.decode()).exists()]
        self.assertEqual(missing, [])

    def test_toml_is_valid(self):
        for page in PAGES:
            for block in blocks(page.read_text()):
                if block.language == "toml":
                    with self.subTest(page=page.name, heading=block.heading):
                        tomllib.loads(block.text)


unittest.main()
