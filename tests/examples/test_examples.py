"""Runs every example: those in docstrings, and the Python and shell blocks of every Markdown page.

A page's blocks run in order, in one folder and one namespace, which conftest.py fills. The line above a block may be:

    <!-- not run: why -->               to leave the block out
    <!-- not run (pip, git): why -->    to leave out the shell lines that start with these programs
    <!-- file: line.toml -->            to save the block under this name
"""

import doctest
import glob
import importlib
import re
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

import duckdb
import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

import gpurange as gr
from gpurange.cli import app

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SOURCES = [file for top in (ROOT, ROOT / "kernels") for file in top.glob("gpurange*/**/*.py")]
BLOCK = re.compile(r"^(?: *<!-- ([^\n]*) -->\n+)? *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(r"not run(?: \((.+?)\))?: \S.*")
DATA = ("", "dockerfile", "json", "text", "toml", "yaml")


class Block(NamedTuple):
    marker: str
    language: str
    code: str
    line: int


def blocks_of(page):
    text = page.read_text("utf-8")
    found = list(BLOCK.finditer(text))
    assert 2 * len(found) == len(re.findall(r"^ *(?:```|~~~)", text, re.MULTILINE)), "a fence was not understood"
    return [Block(m[1] or "", m[2], textwrap.dedent(m[3]), text.count("\n", 0, m.start(3))) for m in found]


def run_page(page, variables):
    for block in blocks_of(page):
        skipped = NOT_RUN.fullmatch(block.marker)
        if block.marker.startswith("file: "):
            Path(block.marker.removeprefix("file: ")).write_text(block.code, "utf-8")
        elif block.language == "python":
            script = Path(f"{page.stem}_{block.line}.py").absolute()  # kernels are compiled from their source files
            script.write_text("\n" * block.line + block.code, "utf-8")
            code = compile(script.read_text("utf-8"), script, "exec")
            if not skipped:
                exec(code, variables)
        elif block.language in ("sh", "bash", "shell"):
            for words in commands(block.code):
                if not skipped or (skipped[1] and words[0] not in skipped[1].split(", ")):
                    run_command(words)
        else:
            assert block.language in DATA, f"line {block.line}: there is no way to run {block.language}"


def commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        for command in line.split(" && "):
            if words := shlex.split(command, comments=True):
                yield words


def run_command(words):
    """In this process, for speed. No other program is started, so an example can install or fetch nothing."""
    words, output = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
    if words[:2] == ["duckdb", "-c"]:
        with duckdb.connect() as database:
            assert database.execute(words[2]).fetchall()
        return
    assert words[0] == "gpurange", f"write <!-- not run ({words[0]}): why --> above `{shlex.join(words)}`"
    if words[1:2] == ["teach"] and "parts.grlib" in words and "--add" not in words:
        Path("parts.grlib").unlink()  # it is there for the pages that start from a library
    arguments = [match for word in words[1:] for match in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{shlex.join(words)}\n{result.stderr}"
    if output:
        Path(output).write_text(result.stdout, "utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in page.read_text("utf-8")], ids=lambda p: p.name)
def test_page(page, variables):
    plt.switch_backend("agg")
    run_page(page, variables | {"__name__": "__main__"})
    plt.close("all")


@pytest.mark.parametrize("file", [file for file in SOURCES if ">>> " in file.read_text("utf-8")], ids=lambda f: f.name)
def test_docstrings(file, folder):
    name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removeprefix("kernels.").removesuffix(".__init__")
    failed, tried = doctest.testmod(importlib.import_module(name))
    assert (failed, tried) == (0, file.read_text("utf-8").count(">>> "))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", words).lower().replace(" ", "-") for words in headings], path


def test_the_code_refers_only_to_pages_that_exist():
    named = {name for file in SOURCES for name in re.findall(r"docs/[\w-]+\.md", file.read_text("utf-8"))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_examples_have_something_to_find(variables):
    assert sorted(found.name for found in gr.recognize(variables["image"], variables["library"])) == [
        "bracket",
        "gland",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "```python\ngr.segmnet\n```",
        "<!-- not run: x -->\n```python\nfor\n```",
        "<!-- not run (pip): x -->\n```sh\npip install x\ngpurange segment --no-such-option\n```",
        "```sh\npip install x\n```",
        "<!-- not run -->\n```sh\nmake\n```",
        "```pycon\n>>> 1\n```",
    ],
)
def test_a_wrong_example_fails(text, folder):
    (page := folder / "page.md").write_text(text)
    with pytest.raises((AssertionError, AttributeError, SyntaxError)):
        run_page(page, {"gr": gr})
