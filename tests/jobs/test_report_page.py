"""The HTML page, as headless Chromium draws it. Screenshots stay in each test's folder."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from harness import BUILD, PROGRAMS

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
BROWSER_LIMIT_S = 120
BROWSER_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--enable-logging=stderr",
    "--window-size=1200,2600", *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
DARK = "--blink-settings=preferredColorScheme=0"
MARKED_LINE = "MPI_Barrier(comm); /* WRONG */"

needs_browser = pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")


class Drawn(HTMLParser):
    """The elements of a drawn page, and the text in each section."""

    def __init__(self, dom):
        super().__init__()
        self.elements, self.sections, self._section = [], {}, None
        self.feed(dom)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.elements.append((tag, attributes))
        if tag == "section":
            self._section = self.sections.setdefault(attributes["id"], [])

    def handle_endtag(self, tag):
        self._section = None if tag == "section" else self._section

    def handle_data(self, data):
        if self._section is not None:
            self._section.append(data)

    def text(self, section):
        return " ".join(self.sections[section])

    def count(self, classes):
        return sum(attributes.get("class") == classes for _, attributes in self.elements)


def draw(page, *flags):
    """Fails on any word in the browser's console: an error, or a load that was refused."""
    browser = subprocess.run(
        [BROWSER, *BROWSER_FLAGS, *flags, f"--user-data-dir={page.parent / 'profile'}",
         f"--screenshot={page.with_suffix('.png')}", "--dump-dom", page.as_uri()],
        capture_output=True, text=True, errors="replace", timeout=BROWSER_LIMIT_S, check=True)
    assert not re.findall(r"^.*:CONSOLE.*$", browser.stderr, re.M)
    return Drawn(browser.stdout)


def build(mpi, source):
    """Not from the cache, whose programs may be older than a checkout's files."""
    subprocess.run([f"mpicc.{mpi}", "-g", source, "-o", source.with_suffix("")], check=True)
    return source.with_suffix("")


def page_of(jobs, path):
    page = jobs.folder / "page.html"
    assert jobs.mpiguard("report", "--output", page, path).status == 1
    return page


@needs_browser
def test_the_page_of_a_real_job(jobs, any_mpi):
    app = build(any_mpi, jobs.copy_in(PROGRAMS / "report/scenes.c"))
    report = jobs.run(any_mpi.launch(4, app, "deadlock"), on_hang="abort").report
    drawn = draw(page_of(jobs, report.folder))

    drawn.sections.pop("time", None)  # a short job may have too few samples for it
    assert list(drawn.sections) == ["verdict", "waits", "ranks", "stacks", "calls", "messages",
                                    "memory", "hosts"]
    assert report.first.summary in drawn.text("verdict") and MARKED_LINE in drawn.text("verdict")
    assert (drawn.count("node blamed"), drawn.count("node"), drawn.count("arrow")) == (1, 1, 2)
    assert (drawn.count("cell blamed"), drawn.count("cell")) == (1, 3)
    assert "global_sum" in drawn.text("stacks") and drawn.count("parting") == 2
    assert sum(tag == "polyline" for tag, _ in drawn.elements) == 4

    # The communicator's name holds an <img>.
    for tag, attributes in drawn.elements:
        assert tag not in ("img", "link") and "src" not in attributes
        assert attributes.get("href", "#").startswith("#")


@needs_browser
def test_the_page_of_100000_ranks_stays_small_and_marks_the_culprit(jobs, tmp_path):
    writer = BUILD / "tests/write_large_job"
    if not writer.exists():
        pytest.skip("the unit_tests target is not built")
    subprocess.run([writer, "100000", tmp_path / "job.snapshot"], check=True)
    page = page_of(jobs, tmp_path / "job.snapshot")
    drawn = draw(page, DARK)

    assert page.stat().st_size < 500_000 and len(drawn.elements) < 1000
    assert "rank 66666" in drawn.text("verdict")
    assert drawn.count("ring") == 1 and "rank 66666 on node0520" in drawn.text("ranks")
    assert drawn.count("node blamed") == 1 and "relax" in drawn.text("stacks")
    assert "Not shown: " in drawn.text("calls")  # most ranks' histories are not stored at this size


def test_source_that_may_have_changed_is_not_quoted(jobs, any_mpi):
    source = jobs.copy_in(PROGRAMS / "report/scenes.c")
    app = build(any_mpi, source)
    folder = jobs.run(any_mpi.launch(3, app, "deadlock"), on_hang="abort").report.folder
    assert MARKED_LINE in page_of(jobs, folder).read_text()

    source.write_text("\n" + source.read_text())
    for change, reason in [(lambda: None, "has changed since the program was built"),
                           (lambda: build(any_mpi, source), "has been rebuilt since the job"),
                           (app.unlink, "has changed since the job")]:
        change()
        page = page_of(jobs, folder).read_text()
        assert MARKED_LINE not in page and reason in page
