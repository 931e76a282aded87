"""Turn the manual into the pages that Help opens: `python help_pages.py DOCS FOLDER`."""

import re
import shutil
import sys
from html import escape, unescape
from pathlib import Path

from markdown_it import MarkdownIt

_STYLE = """
body { font: 16px/1.5 sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse }
td, th { border: 1px solid #ccc; padding: 0.3em 0.6em; text-align: left; vertical-align: top }
pre { background: #f4f4f4; padding: 0.6em; overflow-x: auto }
img { max-width: 100% }
"""
_HEADING = re.compile(r"<h(\d)>(.*?)</h\1>")
_LINK_OUT_OF_THE_MANUAL = re.compile(r'<a href="\.\./[^"]*">(.*?)</a>', re.DOTALL)
_LINK_TO_A_PAGE = re.compile(r'(href="[\w-]+)\.md\b')


def write_pages(docs: Path, folder: Path) -> None:
    """Write an HTML page for each Markdown page of `docs`, and copy the pictures."""
    folder.mkdir()
    markdown = MarkdownIt().enable("table")
    for page in docs.glob("*.md"):
        body = markdown.render(page.read_text(encoding="utf-8"))
        body = _HEADING.sub(_with_anchor, body)
        body = _LINK_OUT_OF_THE_MANUAL.sub(r"\1", body)
        body = _LINK_TO_A_PAGE.sub(r"\1.html", body)
        (folder / f"{page.stem}.html").write_text(
            f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            f"<title>Landcover: {escape(page.stem)}</title>\n<style>{_STYLE}</style>\n{body}",
            encoding="utf-8",
        )
    for picture in docs.glob("*.png"):
        shutil.copy(picture, folder)


def _with_anchor(heading: re.Match[str]) -> str:
    level, content = heading.groups()
    text = unescape(re.sub(r"<.*?>", "", content))
    anchor = re.sub(r"[^\w -]", "", text).lower().replace(" ", "-")
    return f'<h{level} id="{anchor}">{content}</h{level}>'


if __name__ == "__main__":
    write_pages(Path(sys.argv[1]), Path(sys.argv[2]))
