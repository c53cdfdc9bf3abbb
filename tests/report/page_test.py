"""Uses the HTML page in headless Chromium, with the mouse and the keyboard.

With WEFT_SCREENSHOTS=FOLDER it also saves each view there, light and dark.
"""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from browser import Browser
from support import APPS, profile_of_box, run_tests, weft
from tap import Skip

if not shutil.which("chromium"):
    print("1..0 # SKIP no chromium")
    sys.exit(0)

SCREENSHOTS = os.environ.get("WEFT_SCREENSHOTS") and Path(os.environ["WEFT_SCREENSHOTS"]).resolve()
page = Browser("chromium")


def open_page(*arguments, source="box.weft", kind="stmt_html"):
    path = Path(weft(source, "-e", kind, "-v", "1", *arguments).split("\n")[0])
    page.open(path)
    return path


def click_statement(text):
    line = page.value(f"stmtView.lines.findIndex(line => line.text.includes({text!r}))")
    page.value(f"stmtView.reveal({line})")
    page.click(f"#pane-stmt [data-line='{line}'] .gutter")


def chosen(pane):
    return "\n".join(page.texts(f"#pane-{pane} .row.chosen .text"))


def table(selector):
    rows = f"[...document.querySelectorAll('{selector} tbody tr')]"
    cells = rows + ".map(r => [...r.cells].map(c => c.textContent))"
    return {row[0]: row[1:] for row in page.value(cells)}


def test_it_needs_nothing_else():
    path = open_page()
    for view in ("Stages", "Profile", "Code"):
        page.click("#tabs button", view)
    urls = {event["request"]["url"] for event in page.seen("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith("data:")} == {path.resolve().as_uri()}, urls


def test_a_click_shows_in_the_other_panes():
    open_page("target=x86-64-linux-avx2-fma")
    page.click("#pane-source .row", "rows(x, y) =")
    assert "produce rows" in chosen("stmt") and "produce dst" not in chosen("stmt")
    assert "1.25×" in page.texts("#details")[0]
    page.click("#pane-source .row", "padded = ")
    assert "produce rows" in chosen("stmt")

    page.click("#pane-source .row", "dst(x, y) =")
    click_statement("u8x16(")
    assert "dst(x, y) =" in chosen("source") and "rows(x, y) =" not in chosen("source")
    page.click("#search")
    page.type("vcvtdq2ps")
    page.click("#pane-machine .row.current")
    assert "vcvtdq2ps" in chosen("machine") and "u8x16(" in chosen("stmt")
    assert "dst(x, y) =" in chosen("source")

    page.click("#pane-source .row", "dst.split(")
    click_statement("parallel dst.yo")
    assert "dst.split(" in chosen("source")


def test_kernels_are_linked_by_statement():
    for target, wanted in (("host-cuda", "bar.sync"), ("host-vulkan", "OpControlBarrier")):
        open_page(f"target={target}")
        click_statement("barrier")
        assert wanted in chosen("machine") and len(chosen("machine").split("\n")) < 4, chosen(
            "machine"
        )


def test_the_conceptual_page():
    open_page("target=host-cuda", kind="conceptual_stmt_html")
    click_statement("gpu_thread rows.x")
    assert "rows.compute_at(dst, x).gpu_threads" in chosen("source")
    click_statement("u16(src[")
    assert "ld.global" in chosen("machine") and "st.global" not in chosen("machine")


def test_folding():
    open_page(kind="conceptual_stmt_html")
    lines = page.texts("#pane-stmt .text")
    row = next(i for i, line in enumerate(lines) if "produce rows" in line)
    page.click(f"#pane-stmt [data-line='{row}'] .fold")
    assert not any("for rows.y" in line for line in page.texts("#pane-stmt .text"))
    page.click("#pane-stmt .folded")
    assert page.texts("#pane-stmt .text") == lines
    page.click("#fold-all")
    assert len(page.texts("#pane-stmt .text")) < 10


def test_a_name_lights_its_uses():
    open_page(kind="conceptual_stmt_html")
    page.click("#pane-stmt [data-name='dst.yi']")
    uses = page.texts("#pane-stmt .use")
    assert len(uses) > 3 and set(uses) == {"dst.yi"}, uses
    page.press("Escape")
    assert not page.texts(".use") and not page.texts(".row.chosen")


def test_search_unfolds_what_it_finds():
    open_page()
    page.press("/")
    page.type("IS NEGATIVE")
    assert page.texts("#found") == ["1 of 3"] and page.texts("#pane-source mark") == ["is negative"]
    page.press("Enter")
    assert page.texts("#found") == ["2 of 3"] and page.texts("#pane-stmt .current mark") == [
        "is negative"
    ]


def test_stepping_through_the_passes():
    open_page()
    passes = [
        name.split()[1] for name in page.value("[...$('steps').options].slice(1).map(o => o.text)")
    ]
    assert passes[0] == "loops" and "kernels" not in passes, passes
    page.click("#step-on")
    assert any("vectorized rows.x" in line for line in page.texts("#pane-stmt .text"))
    for _ in range(passes.index("vectorize")):
        page.press("]")
    assert any("ramp(" in line for line in page.texts("#pane-stmt .changed .text"))
    for _ in passes:
        page.press("]")
    assert page.value("$('step-on').disabled")


def test_stages():
    open_page()
    page.click("#tabs button", "Stages")
    rows = table("#funcs")
    assert rows["rows"] == ["u16", "1920 × 1082", "at dst.yi", "15 KiB heap, at dst.yo", "1.25×"], (
        rows
    )
    assert rows["src"][1] == "1920 × 1080" and rows["padded"][2] == "inline"
    assert page.texts(".node text:not(.where)") == ["src", "padded", "rows", "dst"]
    assert len(page.texts(".edge")) == 3
    page.click("#show-inlined")
    assert len(page.texts(".node")) == 3 and len(page.texts(".edge")) == 2
    page.click(".node", "at dst.yi")
    assert page.texts("#funcs tr.chosen .label") == ["rows"]
    page.click("#funcs .label", "dst")
    assert "produce dst" in chosen("stmt")


def test_kernels():
    for target in ("host-vulkan", "host-cuda"):
        open_page(f"target={target}")
        page.click("#tabs button", "Kernels")
        row = table("#kernels")["dst_0"]
        assert row[:5] == ["dst", "1", "60 × 135", "256", "640 bytes"], row
    if not shutil.which("ptxas"):
        raise Skip("no ptxas for the registers")
    assert 8 <= int(row[5]) <= 64 and row[6] == "0 bytes", row


def test_figures_that_ptxas_does_not_give_are_unknown():
    entry = "ptxas info : Compiling entry function 'weft_{}' for 'sm_90'\n"
    other = entry.format("other") + "4 bytes stack frame, 4 bytes spill stores\nUsed 9 registers\n"
    own = entry.format("dst_0")
    for log, wanted in [
        ("", ["?", "?", "?"]),
        (other, ["?", "?", "?"]),
        (own + "Used 20 registers\n" + other, ["20", "?", "?"]),
        (own + "8 bytes stack frame\nUsed some registers\n" + other, ["?", "?", "8 bytes"]),
    ]:
        Path("ptxas").write_text(f"#!/bin/sh\nprintf %s {shlex.quote(log)} >&2\n")
        Path("ptxas").chmod(0o755)
        with patch.dict(os.environ, PATH=f"{Path.cwd()}:{os.environ['PATH']}"):
            open_page("target=host-cuda")
        page.click("#tabs button", "Kernels")
        assert table("#kernels")["dst_0"][5:] == wanted, log


def test_the_kernel_that_copies_an_output():
    Path("count.weft").write_text("""
      pipeline count(src: u8[x ~ 4096]) -> (bins: i32[b ~ 16], total: i32[]) {
        bins(b) = 0
        bins(src(r)) += 1 over r in src.x
        total() = bins(300)
      }""")
    open_page("target=host-cuda", source="count.weft")
    page.click("#tabs button", "Kernels")
    assert [row[0] for row in table("#kernels").values()].count("bins") == 2
    page.click("#tabs button", "Stages")
    assert table("#funcs")["total"][1] == "1"


def test_the_profile():
    said = profile_of_box()
    Path("saved.txt").write_bytes(f"Starting\n{said}Done\n".replace("\n", "\r\n").encode())
    share = re.search(r"rows +host +\S+ +(\S+)", said)[1]
    open_page("--profile", "saved.txt")
    assert f"{share} of the time" in page.texts(".badge")
    page.click("#tabs button", "Profile")
    given = table("#profile")
    assert given.keys() == {"rows", "dst"} and given["rows"][2:4] == [share, "1,080"], given

    open_page()
    page.click("#tabs button", "Profile")
    page.click("#profile-text")
    page.type("nonsense\n")
    assert page.texts("#profile-problem") == ["That holds no profile of box."]
    page.type(said)
    assert table("#profile") == given and page.texts("#profile-problem") == [""]


def test_a_profile_of_cuda_kernels():
    text = Path("box.weft").read_text()
    apart = "compute_root().gpu_tile(x, y, xi, yi, 32, 8)"
    Path("box.weft").write_text(text.replace("compute_at(dst, x).gpu_threads(x, y)", apart))
    Path("saved.txt").write_text(
        "box: 3 calls, 124.6430 ms a call, peak scratch 4154880 bytes\n"
        "  stage        where   ms a call   share  runs a call    peak bytes  allocations a call\n"
        "  rows         device     0.0000    0.0%            0       4154880                   1\n"
        "  weft_rows_0  device     0.0218   63.5%            1             0                   0\n"
        "  weft_dst_1   device     0.0125   36.5%            1             0                   0\n"
    )
    open_page("target=host-cuda", "--profile", "saved.txt")
    assert page.texts(".badge")[0] == "63.5% of the time"
    page.click("#tabs button", "Profile")
    assert table("#profile")["rows"][4] == "4 MiB"
    page.click("#profile .label", "dst_1")
    assert "launch dst_1" in chosen("stmt")


def test_a_warning_leads_to_its_line():
    Path("slow.weft").write_text(
        Path("box.weft")
        .read_text()
        .replace("x, y, xi, yi", "y, x, yi, xi")
        .replace("(dst, x)", "(dst, y)")
    )
    weft("slow.weft", "-e", "html", "target=host-cuda")
    page.open(Path("box.stmt.html"))
    page.click("#warnings button", "slow.weft:12: uncoalesced")
    assert "dst.gpu_tile(y, x" in chosen("source")


def test_source_text_stays_text():
    markup = "</script><!--<script><img src=x onerror='window.ran=1'> &amp; /* script */ \u2028 é"
    text = Path("box.weft").read_text().replace("the gain is negative", markup)
    name = "<b id=made>.weft"
    Path(name).write_bytes(f'\ufeff# {markup} \\ "\n{text}'.replace("\n", "\r\n").encode())
    open_page(source=name)
    assert page.texts("#files button")[0] == name
    assert page.texts("#pane-source .text")[0] == f'# {markup} \\ "'
    page.click("#pane-source .row", "rows(x, y) =")
    assert "produce rows" in chosen("stmt")
    page.click("#search")
    page.type("onerror")
    assert page.texts("#found") == ["1 of 4"]
    assert page.value("!window.ran && !document.querySelector('img, #made')")


def test_light_and_dark():
    def brightness():
        colour = page.value("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", colour)[0])

    path = open_page()
    assert brightness() > 200
    page.open(path, "dark")
    assert brightness() < 60
    page.click("#theme")
    assert brightness() > 200


def test_a_large_pipeline_opens_quickly():
    for target in ("host", "host-cuda"):
        path = open_page(f"target={target}", source=str(APPS / "local_laplacian.weft"))
        # Processor time, which other work on the machine does not add to.
        before = busy_seconds()
        page.open(path)
        seconds = busy_seconds() - before
        elapsed = page.value("performance.getEntriesByType('navigation')[0].loadEventEnd") / 1000
        size = path.stat().st_size / 1e6
        print(f"# {target}: {size:.1f} MB, {seconds:.2f} s busy, loaded after {elapsed:.2f} s")
        assert 0 < seconds < 2 and len(page.texts("#pane-stmt .row")) > 30
        for scheme in ("light", "dark"):
            page.open(path, scheme)
            page.click("#pane-source .row", "(x, y) =")
            for view in page.texts("#tabs button"):
                page.click("#tabs button", view)
                if SCREENSHOTS:
                    page.screenshot(SCREENSHOTS / f"{target}-{view.lower()}-{scheme}.png")


def busy_seconds():
    metrics = page.call("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")


try:
    run_tests(globals())
finally:
    page.close()
