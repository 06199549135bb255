"""Breadcrumbs, search, the panel, saving a picture, and the strip's switches."""

import xml.etree.ElementTree as ElementTree

import pytest

import graphviz_ext as gx
from tests import programs
from tests.screen import samples

SIMPLE = "run = samples.simplified_run(); ex = run.show(); ex"


@pytest.fixture(scope="module")
def twelve_layers(tmp_path_factory):
    f, args = programs.train_step(12)
    return gx.explore(f, *args).export(tmp_path_factory.mktemp("pages") / "step.html", stages=["trace"])


@pytest.fixture(scope="module")
def simple(tmp_path_factory):
    return samples.simplified_run().export(tmp_path_factory.mktemp("pages") / "simple.html", passes=True)


def test_the_first_breadcrumb_stays_in_reach_and_brings_back_the_first_view(open_file, page, twelve_layers):
    page.set_viewport_size({"width": 560, "height": 700})
    explorer = open_file(twelve_layers)
    first = explorer.labels()
    crumbs = explorer.search("block_7 softmax").root.locator(".gx-crumbs button")
    assert crumbs.count() >= 6
    place = crumbs.first.bounding_box()
    page.mouse.click(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
    assert sorted(explorer.ready().labels()) == sorted(first)
    assert explorer.labels(".chosen") == [] and explorer.root.locator(".gx-side").is_hidden()


def test_search_puts_the_exact_match_first_and_tells_its_hits_apart(open_file, twelve_layers):
    explorer = open_file(twelve_layers)

    def hits(query):
        explorer.root.get_by_label("Search the graph").fill(query)
        return explorer.root.locator(".gx-hit").all_inner_texts()

    found = hits("block_1")
    assert found[0].startswith("Block_1\n") and not any(
        "Block_10" in hit or "Block_11" in hit for hit in found
    )
    assert any("Block_10" in hit for hit in hits("block_10"))
    found = hits("forward softmax")
    assert len(set(found)) == len(found) >= 12 and all(
        any(f"Block_{k} " in hit for hit in found) for k in range(12)
    )
    explorer.page.keyboard.press("Enter")
    explorer.ready()
    listed, panel = (explorer.root.locator(part).bounding_box() for part in (".gx-hits", ".gx-side"))
    assert listed["x"] + listed["width"] <= panel["x"]


def test_several_nodes_have_their_source_lines(lab):
    explorer = lab.explore(SIMPLE)
    lab.run("ex.selection = [node for node in ex.view.graph.nodes if node.op in ('dot_general', 'exp')]")
    explorer.root.get_by_text("Stands for 2 nodes").wait_for()
    assert all(
        line in explorer.text(".gx-side") for line in ("product = a.T @ b", "grown = jnp.exp(product)")
    )


def test_a_saved_picture_has_the_selection_and_escape_closes_the_menu(open_file, page, simple, tmp_path):
    explorer = open_file(simple)

    def save(kind):
        with page.expect_download() as download:
            explorer.button("Save the picture").button(kind)
        return download.value.path()

    def rings():
        return len(ElementTree.parse(save("SVG")).findall(".//{*}rect[@class='gx-ring']"))

    plain = save("PNG").read_bytes()
    assert rings() == 0
    explorer.click("a.T @ b")
    assert rings() == 1 and save("PNG").read_bytes() != plain
    assert explorer.button("Save the picture").root.locator(".gx-menu").is_visible()
    assert explorer.press("Escape").root.locator(".gx-menu").is_hidden() and explorer.labels("node.chosen")


@pytest.mark.parametrize(("which", "nearest"), [(0, "hlo"), (-1, "compile")])
def test_turning_passes_off_on_a_pass_goes_to_the_nearest_stage(lab, which, nearest):
    explorer = lab.explore(SIMPLE).button("Passes")
    explorer.root.locator(".gx-passes button").nth(which).click()
    assert explorer.ready().button("Passes").text('.gx-stages [aria-pressed="true"] .gx-name') == nearest


def test_an_overlay_that_fails_gives_its_reason_and_is_unpicked(lab):
    explorer = lab.explore("gx.explore(jnp.sin, jax.ShapeDtypeStruct((4,), 'float32'))").overlay("cost")
    assert "needs real arrays" in explorer.overlay("values").text(".gx-progress")
    assert explorer.root.get_by_label("Overlay", exact=True).input_value() == "cost"
    assert "lower" in explorer.press("ArrowRight").text('.gx-stages [aria-pressed="true"]')


def test_a_diff_across_languages_does_not_say_that_nothing_changed(lab):
    summary = lab.explore("gx.explore(lambda x: jnp.sin(x), 1.0)").button("Diff").text(".gx-summary")
    assert summary.startswith("From parse to trace") and "nothing changed" not in summary


def test_the_page_of_a_truncated_dump_says_so(open_file, tmp_path):
    text = samples.simplified_run()["hlo"].text
    (tmp_path / "cut.hlo").write_text(text[: text.index("ROOT")])
    with pytest.warns(gx.GraphWarning, match="truncated"):
        run = gx.load(tmp_path / "cut.hlo")
    for k, each in enumerate((run, gx.load(run.save(tmp_path / "cut.gxrun")))):
        notice = open_file(each.export(tmp_path / f"{k}.html")).text(".gx-notice")
        assert "cut.hlo is truncated" in notice and str(tmp_path) not in notice
