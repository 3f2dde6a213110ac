"""The page under the mouse and the keyboard, and in a narrow window."""

import re

import pytest
from browsing import part
from harness import Project
from playwright.sync_api import expect
from serving import serving

pytestmark = pytest.mark.xdist_group("browser")

LONG = "warehouse_of_the_north.payments_by_merchant_and_country_"
# The least contrast between a pill's text and its background, as WCAG defines that.
LEAST_CONTRAST = """() => {
  const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const luminance = (color) => {
    canvas.fillStyle = color;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const pill = document.body.appendChild(document.createElement("span"));
  const states = "ok running stale failed blocked unreachable dropped mixed new changed skipped";
  return Math.min(...states.split(" ").map((state) => {
    pill.className = `pill ${state}`;
    const {color, backgroundColor} = getComputedStyle(pill);
    const both = [luminance(color), luminance(backgroundColor)];
    return Math.max(...both) / Math.min(...both);
  }));
}"""
# The cells in which a word of ordinary length is broken over two lines.
BROKEN_WORDS = """() => [...document.querySelectorAll("td")].filter((cell) => {
  const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/\\b[a-z]{2,12}\\b/gi)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) return true;
    }
  }
  return false;
}).map((cell) => cell.textContent)"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.mirror("a", "FILES (path 'landing')", "APPEND")
    project.write("landing/1.csv", "id\n1\n")
    for ending in ("daily", "weekly"):
        project.mirror(LONG + ending, "STREAM (table a)", "APPEND")
    for i in range(30):
        project.write(f"models/{i}.sql", f"MODEL (name m.n{i});\n\nFROM a\n")
    failing = "SELECT error('something went wrong, and this sentence says what') AS n"
    project.write("models/z.sql", f"MODEL (name z, kind FULL); {failing}")
    # With the clock fixed, no text changes by itself and moves the rest.
    project.silt("run", "--now", "2024-01-01", code=1)
    project.write("landing/2.csv", "id\n2\n")
    with serving(project, "--now", "2024-01-02") as url:
        yield project, url


def await_figures(page):
    """What is pending, and the sizes, may come after the rest of the overview."""
    row = part(page, "Models").locator('tr[data-key="a"]')
    expect(row).to_contain_text("1 file")
    expect(row.locator("td.number").first).to_contain_text(re.compile("bytes|kB"))


def fits(section):
    return section.locator(".body").evaluate("body => body.scrollWidth <= body.clientWidth")


def test_focus_and_a_click_outlast_a_refresh(served, page):
    project, url = served
    page.goto(url)
    node = page.locator('.node[data-model="m.n0"]')
    node.focus()
    node.hover()
    page.mouse.down()
    # It comes before the focused one among the nodes, but lies in a column of its own.
    added = project.write("models/added.sql", f"MODEL (name b); FROM {LONG}daily")
    try:
        expect(page.locator('.node[data-model="b"]')).to_be_visible()
        expect(node).to_be_focused()
        expect(node).to_have_class(re.compile("traced"))
        node.hover()
        page.mouse.up()
        expect(page.locator("h1")).to_contain_text("m.n0")
    finally:
        added.unlink()
    lines = part(page, "Definition").get_by_role("listitem")
    expect(lines).to_have_text(["MODEL (name m.n0);", "", "FROM a"])
    assert "counter" in lines.first.evaluate("line => getComputedStyle(line, '::marker').content")
    expect(part(page, "Columns").locator("td")).to_contain_text(["id", "BIGINT"])


def test_a_model_opens_at_its_top_and_back_returns_to_the_place(served, page):
    page.goto(served[1])
    await_figures(page)
    link = part(page, "Models").get_by_role("link", name=LONG + "weekly")
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    assert place > 800
    link.click()
    expect(part(page, "Definition")).to_be_attached()
    assert page.evaluate("scrollY") == 0
    page.evaluate("scrollTo(0, 300)")
    page.go_back()
    expect(part(page, "Models")).to_be_attached()
    assert page.evaluate("scrollY") == place
    page.go_forward()
    expect(part(page, "Definition")).to_be_attached()
    assert page.evaluate("scrollY") == 300


def test_search_is_in_the_address_and_enter_opens_the_match(served, page):
    page.goto(served[1])
    search, rows = page.get_by_role("searchbox"), part(page, "Models").locator("tbody tr")
    search.press_sequentially("M.n2")
    page.get_by_role("button", name=re.compile(" ok$")).click()
    expect(page).to_have_url(f"{served[1]}#q=M.n2&state=ok")
    page.reload()
    expect(search).to_have_value("M.n2")
    expect(rows).to_have_count(11)
    search.press("Enter")
    expect(page).to_have_url(f"{served[1]}#model=m.n2")
    page.go_back()
    expect(rows).to_have_count(11)


def test_it_can_be_read_at_900_pixels(served, page):
    page.set_viewport_size({"width": 900, "height": 800})
    page.goto(served[1])
    await_figures(page)
    for ending in ("daily", "weekly"):
        expect(page.locator(".node text", has_text=LONG + ending)).to_have_count(1)
    assert page.evaluate(BROKEN_WORDS) == []
    assert fits(part(page, "Models"))
    for model in ("z", LONG + "daily"):
        page.goto(f"{served[1]}#model={model}")
        expect(part(page, "Definition")).to_contain_text(f"name {model}")
        assert page.evaluate(BROKEN_WORDS) == []
        assert fits(part(page, "Runs"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 900
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
