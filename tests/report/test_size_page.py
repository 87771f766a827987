"""Size and imports on a run's page, in a real browser."""

import pytest

from harness.report.html import render_run
from tests.report.test_pages import FAINT_TEXT, SHARE
from tests.support.browser import DESKTOP, PHONE
from tests.support.runs import past_report

MARKUP = '<img src="x" onerror="document.title = 1">'


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    layers = [{"step": 1, "size": 250_000, "command": "ADD base"}, {"step": 4, "size": 750_000, "command": f"RUN {MARKUP} {'x' * 200}"}]  # fmt: skip
    packages = [{"name": f"p{n}", "version": MARKUP, "manager": "python", "place": "/", "size": 1000 * n} for n in range(21)]  # fmt: skip
    steps = [{"name": "quick", "seconds": 1}, {"name": MARKUP, "seconds": 3}]
    facts = {"bytecode": {"compiled": 70, "saves_seconds": 2.5}}
    check = {"id": "imports", "kind": "imports", "status": "passed", "summary": "", "steps": steps, "facts": facts}
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(render_run(past_report(contents={"layers": layers, "packages": packages}, checks=[check])))
    return path


def test_bars_show_each_share_and_the_images_text_stays_text(browser, page):
    def rows(name):
        return [" ".join(each.split()) for each in browser.each(f'table[aria-label="{name}"] tbody tr')]

    browser.open(page)
    assert browser.each('table[aria-label="Size by layer"] rect', SHARE) == [[0, 25], [0, 75]]
    assert rows("Size by layer")[1].startswith(f"step 4 RUN {MARKUP}")
    assert rows("Size by package")[::12] == [f"p20 {MARKUP}, python 20.0 kB", "8 other packages 36.0 kB"]
    assert rows("Slowest imports of imports") == [f"{MARKUP} 3s", "quick 1s"]
    assert "70 modules had no bytecode, which would save about 2.5s" in browser.text
    assert (browser.each("img"), browser.complaints) == ([], [])


def test_bytes_that_no_package_accounts_for_are_shown():
    packages = [{"name": "git", "version": "1", "manager": "dpkg", "place": "/", "size": 1000}]
    page = render_run(past_report(contents={"size": 8000, "packages": packages}))
    assert "7.0 kB" in page.partition("in no listed package")[2].partition("</tr>")[0]


@pytest.mark.parametrize(("size", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")])
def test_it_fits_and_can_be_read(browser, page, size, scheme):
    browser.open(page, size, scheme)
    assert browser.value("document.documentElement.scrollWidth") == size[0]
    assert browser.value(FAINT_TEXT) == []
