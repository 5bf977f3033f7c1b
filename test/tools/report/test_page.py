"""The report in a real browser."""

import shutil

import onnx
import pytest
from lamina.tools import opt, run
from lamina.tools.demo import transformer_block

playwright = pytest.importorskip("playwright.sync_api", reason="it needs the extra 'browser'")
expect = playwright.expect
pytestmark = pytest.mark.slow

NAME = "</script><img src=x onerror=alert(1)>&amp; é"
TABS = ("Passes", "Graph", "Kernels", "Memory", "Profile")
OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("it needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE.split())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    proto = transformer_block()
    next(node for node in proto.graph.node if node.output == ["residual"]).name = NAME
    onnx.save(proto, path := tmp_path_factory.mktemp("report") / "<i>block é.onnx")
    return path


@pytest.fixture(scope="module")
def full_report(model):
    path = model.with_name("report.html")
    assert run.main([str(model), "--html", str(path)]) == 0
    return path


@pytest.fixture
def visit(browser):
    """Opens a report. It may fetch nothing, and log no error."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", faults.append)
    page.on("request", lambda x: x.is_navigation_request() or faults.append(x.url))
    yield lambda path, address="": page.goto(path.as_uri() + address) and page
    page.close()
    assert not faults


def open_tab(page, name):
    (link := page.locator("nav a", has_text=name)).click()
    expect(link).to_have_attribute("aria-current", "page")


def test_names_stay_text(visit, full_report, model):
    page = visit(full_report)
    expect(page.locator("h1")).to_have_text(str(model))
    page.locator("aside a", has_text="nn-fuse").click()
    expect(page.locator(".remarks")).to_contain_text(NAME)
    for tab in ("Graph", "Memory"):
        open_tab(page, tab)
        expect(page.locator("main")).to_contain_text(NAME)
        expect(page.locator("img, h1 i")).to_have_count(0)


def test_a_diff_unfolds_into_the_whole_ir(visit, full_report):
    page = visit(full_report)
    page.locator("aside a", has_text="nn-merge-matmuls").click()
    expect(page.locator(".added", has_text="nn.matmul")).to_have_count(1)
    expect(page.locator(".removed", has_text="nn.matmul")).to_have_count(3)
    assert page.locator(".fold").count()
    while page.locator(".fold").count():
        page.locator(".fold").first.click()
    unfolded = page.locator(".line:not(.removed)").all_text_contents()
    page.get_by_role("button", name="Whole IR").click()
    assert page.locator(".line").all_text_contents() == unfolded


def test_keys_and_the_address_select_a_pass(visit, full_report):
    page = visit(full_report, "#passes/1")
    following = page.locator("aside .name").nth(2).text_content()
    page.keyboard.press("j")
    expect(page.locator("h2")).to_contain_text(following)
    assert page.url.endswith("#passes/2")


def test_a_group_leads_to_its_schedule_and_code(visit, full_report):
    page = visit(full_report, "#graph")
    card = page.locator(".card", has_text="gelu")
    expect(card).to_contain_text("Not fused")
    card.locator(".nodes").click()
    expect(card.locator(".listing")).to_contain_text("nn.gelu")
    card.get_by_role("link").click()
    expect(page.locator("h2")).to_have_text("@matmul_gelu")
    expect(page.locator(".listing")).to_contain_text("add over 128")
    page.get_by_role("button", name="Assembly").click()
    expect(page.locator(".listing")).to_contain_text("lamina_matmul_gelu:")


def test_long_code_is_highlighted_only_once_seen(visit, full_report):
    page = visit(full_report, "#kernels/1")
    page.get_by_role("button", name="Assembly").click()
    last = page.locator(".chunk").last
    assert last.text_content() and not last.locator(".line").count()
    last.scroll_into_view_if_needed()
    expect(last.locator(".line").first).to_be_attached()


def test_the_charts_show_every_edge_buffer_and_kernel(visit, full_report):
    page = visit(full_report)
    data = page.evaluate("report")
    for tab, marks, count in (
        ("Graph", "path[data-from]", sum(len(row["sources"]) for row in data["graph"])),
        ("Memory", "rect", len(data["memory"]["buffers"])),
        ("Profile", "circle", len(data["kernels"])),
    ):
        open_tab(page, tab)
        expect(page.locator(marks)).to_have_count(count)
        assert "NaN" not in page.locator("main").inner_html()


def test_a_tab_that_the_pipeline_did_not_reach_says_so(visit, model, tmp_path):
    path = tmp_path / "cse.html"
    assert opt.main([str(model), "-p", "cse", "--html", str(path)]) == 0
    page = visit(path)
    for tab in TABS:
        open_tab(page, tab)
        expect(page.locator(".empty")).to_have_count(0 if tab in ("Passes", "Graph") else 1)


def test_a_failure_opens_at_its_pass(visit, model, tmp_path):
    flags = "-p", "cse,nn-fuse{level=9}", "--html", str(path := tmp_path / "failed.html")
    assert opt.main([str(model), *flags]) == 1
    page = visit(path)
    expect(page.get_by_role("alert")).to_contain_text("level must be 0, 1, 2 or 3")
    expect(page.locator("h2")).to_contain_text("nn-fuse")
    expect(page.locator(".listing")).to_contain_text("nn.softmax")
