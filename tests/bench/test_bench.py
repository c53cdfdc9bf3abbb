"""Runs the benchmark on one small application: against itself, a wrong library, and from a copy."""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

BENCH = Path(__file__).with_name("bench.py")
WEFT = sys.argv.pop(1)


def bench(script, *args):
    quick = ["--only", "blur", "--rounds", "1", "--seconds", "0.01", "--weft", WEFT]
    return subprocess.run([sys.executable, script, *args, *quick], capture_output=True, text=True)


class Bench(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.built = cls.folder / "built"
        bench(BENCH, "--libraries", cls.built, "--no-run").check_returncode()

    def test_a_copy_runs_alone_and_writes_its_report(self):
        copy = Path(shutil.copytree(self.built, self.folder / "copy"))
        stem = self.folder / "results"
        done = bench(copy / "bench.py", f"<A|B>={self.built}", "--threads", "1,2", "--output", stem)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("Speed against &lt;A\\|B&gt;", done.stdout)
        self.assertEqual(done.stdout, stem.with_suffix(".md").read_text())
        rows = json.loads(stem.with_suffix(".json").read_text())["rows"]
        self.assertEqual([row["threads"] for row in rows], [1, 2])
        self.assertTrue(all(cell["seconds"] > 0 for row in rows for cell in row["cells"]))
        words = "".join(ElementTree.parse(stem.with_suffix(".svg")).getroot().itertext())
        self.assertIn("Speed of Weft against <A|B>", words)

    def test_a_library_that_does_nothing_gets_no_time(self):
        idle = self.folder / "idle"
        idle.mkdir()
        command = ["cc", "-shared", "-x", "c", "-", "-o", idle / "blur.so"]
        subprocess.run(command, input=b"int blur_argv(void **a) { return 0; }", check=True)
        done = bench(self.built / "bench.py", idle)
        self.assertEqual(done.returncode, 1)
        self.assertIn("| differs | – |", done.stdout)

    def test_only_its_own_files_are_replaced(self):
        mine = self.folder / "mine"
        mine.mkdir()
        for name, flag, place in [
            ("notes.md", "--output", mine / "new/../notes"),
            ("data.json", "--output", mine / "data"),
            ("blur.so", "--libraries", mine),
        ]:
            (mine / name).write_text("Mine")
            done = bench(BENCH, "--libraries", self.built, flag, place)
            self.assertEqual((done.returncode, (mine / name).read_text()), (2, "Mine"))
        for _ in range(2):
            bench(BENCH, "--libraries", self.built, "--output", mine / "again").check_returncode()

    def test_a_missing_folder_is_named(self):
        done = bench(BENCH, self.folder / "absent")
        self.assertEqual(done.returncode, 2)
        self.assertIn("absent' is not a folder", done.stderr)


if __name__ == "__main__":
    unittest.main()
