"""The text outputs, the trace and the profiler's table."""

import os
import re
from pathlib import Path

from support import APPS, profile_of_box, run_tests, weft
from tap import Skip, run

ALL = "stmt,conceptual_stmt,loop_nest,stmt_html,conceptual_stmt_html"


def output(kind, *arguments, source="box.weft"):
    return Path(weft(source, "-e", kind, "-v", "1", *arguments).splitlines()[-1]).read_text()


def test_stmt_reads_like_a_program():
    body, checks = output("stmt").split("\nentry_checks {\n")
    assert body.startswith("pipeline box(src: u8[x, y], gain: f32) -> (dst: u8[x, y]) {\n")
    for wanted in ("produce rows {", "parallel dst.yo in 0..", "allocate heap u16 rows[", "u8x16("):
        assert wanted in body, wanted
    for noise in ("weft_", "likely", "index(", "i64(", "return", "negative", ".buffer", "+ -"):
        assert noise not in body, noise
    assert 'check gain >= 0.0 else "the gain is negative"' in checks, checks
    assert "needs src.x from clamp(dst.x.min - 1, " in checks
    assert max(map(len, body.splitlines())) <= 100
    assert "check " not in output("stmt", "target=host-no_asserts").split("\nentry_checks {")[1]


def test_conceptual_stmt_comes_before_kernels():
    conceptual, lowered = (output(kind, "target=host-cuda") for kind in ("conceptual_stmt", "stmt"))
    assert "gpu_block dst.y in" in conceptual and "gpu_thread rows.x in" in conceptual
    assert "launch" not in conceptual and "gpu_block" not in lowered
    assert re.search(r"launch dst_0 blocks\(.*\)\s+threads\(256\) shared\(640\) {", lowered)
    assert "barrier" in lowered


def test_a_name_does_not_outlive_a_store():
    Path("twice.weft").write_text("""
      pipeline twice(src: i32[x]) -> (dst: i32[x]) {
        dst(x) = src(x)
        dst(0) = let v = dst(0) * 3 + dst(1) * 5 in v * v over r in 0..2
        schedule cpu { dst.update(0).unroll(r) }
      }""")
    text = output("stmt", source="twice.weft")
    squared = re.findall(r"= (t\d+) \* \1\n", text)
    assert len(set(squared)) == 2, text


def test_loop_nest_names_checked_reads_and_externs():
    Path("lookup.weft").write_text("""
      extern flip(src: i32[x]) -> (dst: i32[x])
      pipeline lookup(id: i32[t], table: i32[d, row], safe: i32[row]) -> (dst: i32[t]) {
        flipped = flip(safe)
        found(t) = table(0, id(t))
        dst(t) = found(t) + flipped(t) + safe(clamp(id(t), safe.row.min, safe.row.max))
        schedule cpu { found.compute_at(dst, t) }
      }""")
    nest = output("loop_nest", source="lookup.weft")
    (line,) = [line for line in nest.splitlines() if "checks" in line]
    assert line.startswith("  found:") and line.endswith("checks its reads of table.row"), nest
    assert "flipped: extern flip" in nest
    assert '"kind": "extern"' in output("stmt_html", source="lookup.weft")


def test_loop_nest():
    # Eight rows need ten of `rows`, of which a window of four is kept.
    assert output("loop_nest").splitlines()[1:] == [
        "dst: parallel yo (135)",
        "  store rows  # 15 KiB heap",
        "  for yi (8)",
        "    rows: for y (1), x (120), vectorized x.inner (16)  # computed 1.25 times",
        "    for x (120), vectorized x.inner (16)",
        "inlined: padded",
    ]
    assert output("loop_nest", "target=host-cuda").splitlines()[1:4] == [
        "dst: gpu_block y (135), x (60)",
        "  rows: gpu_thread y (10), x (32)  # 640 bytes shared, computed 1.25 times",
        "  gpu_thread yi (8), xi (32)",
    ]


def test_loop_nest_of_unknown_sizes():
    Path("open.weft").write_text("""
      pipeline unsized(src: f32[x], n: i32) -> (dst: f32[x]) {
        dst(x) = 0.0
        dst(x) += src(x + r) over r in 0..n
        schedule cpu { dst.specialize(n == 1) { dst.vectorize(x, 8) } }
      }""")
    text = output("loop_nest", source="open.weft")
    assert "taken as 1048576 (x)\n" in text and "if n == 1\n" in text and "nan" not in text
    assert "dst.update(0): for x (1048576), r\n" in text, text


def test_reports_leave_the_code_alone():
    for source in ("box.weft", str(APPS / "unsharp.weft")):
        common = [source, "-n", "p", "target=host-cuda,host-vulkan,host", "-e"]
        weft(*common, "static_library,assembly,device_code", "-o", "plain")
        weft(*common, "static_library,assembly,device_code," + ALL, "-o", "watched")
        plain = list(Path("plain").iterdir())
        assert len(plain) == 7 and len(list(Path("watched").iterdir())) == 22
        for path in plain:
            assert path.read_bytes() == (Path("watched") / path.name).read_bytes(), path


def test_reports_are_the_same_from_any_folder():
    weft("box.weft", "-e", ALL, "-o", "a", "target=host-cuda")
    weft(str(Path("box.weft").resolve()), "-e", ALL, "-o", "b", "target=host-cuda")
    for path in Path("a").iterdir():
        assert path.read_bytes() == (Path("b") / path.name).read_bytes(), path


def test_trace_and_dump():
    sized = r"(?m)^ *\d+\.\d\d ms  vectorize +\d+ nodes +\d+ MiB$"
    assert re.search(sized, weft("box.weft", "-e", "h", "--trace-passes"))
    assert re.search(
        sized, weft("box.weft", "-e", "h", env={**os.environ, "HL_DEBUG_CODEGEN": "1"})
    )
    assert not weft("box.weft", "-e", "h", env={**os.environ, "HL_DEBUG_CODEGEN": "0"})
    assert "weft_check_buffers(" in weft("box.weft", "-e", "h", "--dump-after", "entry")


def rows_of(table):
    assert table.startswith("box: 3 calls, "), table
    rows = {line.split()[0]: line.split()[1:] for line in table.splitlines()[2:]}
    assert abs(sum(float(row[2].rstrip("%")) for row in rows.values()) - 100) < 0.5, table
    return rows


def test_profile_on_the_host():
    rows = rows_of(profile_of_box())
    assert rows.keys() == {"rows", "dst"} and all(float(row[1]) > 0 for row in rows.values()), rows
    where, _, _, runs, peak, allocations = rows["rows"]
    assert (where, runs, allocations) == ("host", "1080", "135"), rows
    assert int(peak) > 0 and int(peak) % (4 * 1920 * 2) == 0, rows
    # The stage itself, and each of its tasks.
    assert rows["dst"][3:] == ["136", "0", "0"], rows


def test_profile_of_kernels():
    if not any(Path("/usr/share/vulkan/icd.d").glob("lvp*")):
        raise Skip("no lavapipe")
    where, time, _, runs, *_ = rows_of(profile_of_box("host-vulkan"))["dst_0"]
    assert where == "device" and float(time) > 0 and runs == "1"


def test_bad_profiles():
    Path("other.txt").write_text("blur: 1 calls, 1.0 ms a call, peak scratch 0 bytes\n")
    Path("binary").write_bytes(bytes(range(256)))
    run("truncate", "-s", "1G", "huge")
    for path, words in {
        "absent": "No such file",
        ".": "Is a directory",
        "other.txt": "no profile of 'box'",
        "binary": "no profile of 'box'",
        "huge": "larger than",
    }.items():
        assert words in weft("box.weft", "-e", "html", "--profile", path, code=1)
    assert not Path("box.stmt.html").exists()
    assert "needs -e stmt_html" in weft("box.weft", "--profile", "other.txt", code=2)


run_tests(globals())
