"""Progress on standard error: lines in a log, and bars on a terminal."""

import itertools
import re

import pytest

from gpurange.archive.summary import Summary
from gpurange.cli.batch import _progress
from gpurange.cli.terminal import progress_bars, show, with_messages
from gpurange_kernels.runtime.log import announce_compiling


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


@with_messages
def resumed_batch():
    """Of 1,000 inputs, 900 were done before. The workers take 20 seconds to start, and then do 10 a second."""
    now = [0.0]
    progress_bars().get_time = lambda: now[0]
    with _progress() as update:
        for now[0], finished in itertools.chain([(0, 900)], zip(range(20, 30), range(910, 1001, 10), strict=True)):
            update(Summary(inputs=1000, reused=900, finished=finished, errors=1))
    show("summary")


@with_messages
def first_run():
    for number in range(45):
        announce_compiling(f"[b]kernel_{number}", "CPU")


def test_a_log_has_the_first_and_the_last_line_of_a_short_batch(capsys):
    resumed_batch()
    assert capsys.readouterr().err.splitlines() == [
        "900 of 1,000 inputs, 1 error",
        "1,000 of 1,000 inputs, 1 error, 10.0 a second, 0:00:00 left",
    ]


def test_a_log_counts_compilations(capsys):
    first_run()
    assert capsys.readouterr().err.splitlines()[1:] == ["20 compiled", "40 compiled"]


@pytest.mark.parametrize(
    ("command", "line"),
    [
        (resumed_batch, "950 of 1,000 inputs, 1 error, 10.0 a second, 0:00:05 left"),
        (first_run, "compiling 8: [b]kernel_7"),
    ],
)
def test_a_terminal_gets_a_bar_and_then_its_cursor_back(command, line, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    command()
    printed = capsys.readouterr()
    assert line in printed.err
    assert re.findall(r"\x1b\[\?25([lh])", printed.err) == ["l", "h"]  # hidden, then shown
    assert line not in printed.out
