"""Tests the autoscheduler and `weft tune` through the command line: commands.py WEFT EXAMPLES."""

import platform
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

WEFT, EXAMPLES = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
SMOOTH = """pipeline smooth(src: f32[x ~ 300, y ~ 200], gain: f32 ~ 2)
    -> (dst: f32[x ~ 300, y ~ 200]) {
  padded = repeat_edge(src)
  rows(x, y) = sum(sqrt(padded(x + d, y)) over d in -2..3)
  dst(x, y) = gain * sum(rows(x, y + d) over d in -2..3)
  %s
}"""
CHAIN = """pipeline chain(src: f32[x ~ 1536, y ~ 2560]) -> (dst: f32[x ~ 1536, y ~ 2560]) {
  f[0] = repeat_edge(src)
  for n in 0..500 { f[n + 1](x, y) = f[n](x - 1, y) + f[n](x, y + 1) * f[n](x + 1, y - 1) }
  dst(x, y) = f[500](x, y)
}"""


class Commands(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="weft tune ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "smooth.weft").write_text(SMOOTH % "")

    def weft(self, *arguments, status=0):
        done = subprocess.run([WEFT, *arguments], cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def test_a_printed_schedule_gives_the_same_code(self):
        for source in sorted(EXAMPLES.glob("more/*.weft")):
            for target in "target=x86-64-linux-avx2", "target=x86-64-linux-cuda":
                with self.subTest(source=source.name, target=target):
                    self.weft(source, target, "-n", "a", "-e", "stmt,schedule")
                    self.weft(source, target, "-n", "b", "-e", "stmt", "--schedule", "a.schedule")
                    a, b = ((self.folder / f"{name}.stmt").read_text() for name in "ab")
                    self.assertEqual(a, b)

    def test_choices_repeat(self):
        for name in "ab":
            self.weft(EXAMPLES / "more/blend.weft", "-n", name, "-e", "schedule")
        a, b = ((self.folder / f"{name}.schedule").read_text() for name in "ab")
        self.assertEqual(a, b)
        self.assertIn("# ", a)

    def test_the_target_names_the_cores(self):
        schedules = {}
        for cores in 1, 64:
            self.weft(
                EXAMPLES / "more/heat.weft", f"target=x86-64-linux-cores_{cores}", "-e", "schedule"
            )
            schedules[cores] = (self.folder / "heat.schedule").read_text()
        self.assertNotEqual(schedules[1], schedules[64])
        self.assertIn("parallel", schedules[64])

    def test_a_long_chain_is_fused_in_pieces(self):
        (self.folder / "chain.weft").write_text(CHAIN)
        self.weft("chain.weft", "-e", "schedule")
        roots = (self.folder / "chain.schedule").read_text().count("compute_root")
        self.assertTrue(5 < roots < 250, roots)

    def test_tuning_writes_a_schedule_that_checks(self):
        said = self.weft("tune", "smooth.weft", "--candidates", "4")
        self.assertIn("candidate 3:", said)
        self.assertNotIn("differs", said)
        self.weft("check", "smooth.weft", "--schedule", "smooth.schedule", "--calls", "4")

    def test_a_slow_written_schedule_is_beaten(self):
        (self.folder / "smooth.weft").write_text(SMOOTH % "schedule cpu { dst.reorder(y, x) }")
        self.weft("tune", "smooth.weft", "--candidates", "3", "-o", "best")
        self.assertIn("vectorize", (self.folder / "best").read_text())

    def test_an_interruption_keeps_the_best(self):
        command = [WEFT, "tune", "smooth.weft", "--budget", "5m"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE) as tuning:
            for _ in range(2):
                tuning.stdout.readline()
            tuning.send_signal(signal.SIGINT)
        self.weft("smooth.weft", "--schedule", "smooth.schedule")

    def test_export_and_import(self):
        self.weft("tune", "smooth.weft", "--export", "a job", "--candidates", "3")
        self.assertIn(
            "results.txt", self.weft("tune", "smooth.weft", "--import", "a job", status=1)
        )
        job = self.folder / "a job"
        subprocess.run([job / "run"], env={}, check=True, capture_output=True)
        self.assertEqual(len((job / "results.txt").read_text().splitlines()), 3)
        # The last line is that of a job that was cut short.
        (job / "results.txt").write_text("0 30.0\r\n2 20.0\r\n1 2")
        self.assertIn("1.50x", self.weft("tune", "smooth.weft", "--import", "a job"))
        best = (job / "candidate_2.schedule").read_text()
        self.assertEqual((self.folder / "smooth.schedule").read_text(), best)
        self.weft("tune", EXAMPLES / "more/heat.weft", "--import", "a job", status=1)

    def test_wrong_command_lines(self):
        for wrong in ["--budget", "soon"], ["--candidates", "0"], ["-o"], ["target=host,host"]:
            self.assertIn(wrong[0], self.weft("tune", "smooth.weft", *wrong, status=2))
        self.weft("tune", "smooth.weft", "-o", "./smooth.weft", status=2)
        self.assertIn(
            "smooth.weft/a", self.weft("tune", "smooth.weft", "-o", "smooth.weft/a", status=1)
        )
        other = "x86-64-linux" if platform.machine() == "aarch64" else "arm-64-linux"
        self.assertIn("--export", self.weft("tune", "smooth.weft", f"target={other}", status=1))
        said = self.weft("tune", "smooth.weft", "target=x86-64-osx", "--export", "job", status=1)
        self.assertIn("a program for Linux", said)


unittest.main(argv=sys.argv[:1])
