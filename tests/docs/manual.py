"""The Markdown files of the repository, taken apart."""

import re
import shlex
from collections import Counter
from functools import cached_property
from itertools import groupby
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
SHELLS = ("sh", "bash", "console")
OPERATORS = ("&&", "||", "|", ";", ">", ">>", "&", "(", ")")


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(ROOT))
        self.text = path.read_text("utf-8")

    def __repr__(self):
        return self.name

    @cached_property
    def tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    @property
    def spans(self):
        return [span for token in self.tokens for span in token.children or ()]

    @property
    def links(self):
        return [link for s in self.spans if (link := s.attrGet("href") or s.attrGet("src"))]

    @property
    def anchors(self):
        """As GitHub makes them from the headings."""
        seen, anchors = Counter(), set()
        for opening, heading in zip(self.tokens, self.tokens[1:], strict=False):
            if opening.type == "heading_open":
                text = "".join(span.content for span in heading.children).lower()
                slug = re.sub(r"[^\w\- ]", "", text).replace(" ", "-")
                anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
                seen[slug] += 1
        return anchors

    def blocks(self, *languages):
        return [t.content for t in self.tokens if t.type == "fence" and t.info in languages]

    @property
    def commands(self):
        """The arguments of each `evalsite` command in the code blocks, in order."""
        return [words for block in self.blocks(*SHELLS) for words in commands_in(block)]


def commands_in(script):
    for line in script.replace("\\\n", " ").splitlines():
        if "evalsite " not in line:
            continue
        lexer = shlex.shlex(line.removeprefix("$ "), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, part in groupby(lexer, key=OPERATORS.__contains__):
            words = [*part]
            while words and re.match(r"\w+=", words[0]):
                del words[0]
            if words and Path(words[0]).name == "evalsite":
                yield words[1:]


PAGES = [
    Page(path)
    for pattern in ("*.md", "docs/**/*.md", "clients/*/*.md")
    for path in sorted(ROOT.glob(pattern))
]
