#!/usr/bin/python3 -B
import os
import signal
import struct
import sys
import unittest

import numpy as np
from harness import DaemonTest, frame
from matplotlib.image import imread
from traffic import mold, sls, vita49

SPECTRUM = [sys.executable, "client/examples/vita49_spectrum.py", "f", "--rate", "1e6"]


class Examples(DaemonTest):
    def output(self, command, frames):
        self.add_flow()
        example = self.spawn(command, "listening on f")
        self.inject(frames)
        self.finish(len(frames))
        lines = example.communicate()[0].splitlines()
        self.assertEqual(example.returncode, 0)
        return lines

    def test_minimal(self):
        lines = self.output(["client/minimal", "f"], [frame(b"x" * 58), frame(b"", protocol=1)])
        self.assertEqual(lines[:2], ["100 bytes, UDP to port 4991", "60 bytes"])
        self.assertRegex(lines[2], "^end: .*removed")

    def test_only_what_both_lines_lose_is_a_gap(self):
        a, b = "239.1.1.1", "239.1.1.2"
        self.add_flow("--dst", a)
        self.nicctl("add-flow", "--name", "g", "--dst", b)
        example = self.spawn(["client/ab_gaps", "moldudp64", "f", "g"], "listening on f")
        sent = [(n, n, a) for n in range(1, 101) if n not in (10, 40, 41, 42, 99)]
        sent += [(n + 5, n, b) for n in range(1, 100) if n not in (20, 41, 42, 43, 99)]  # It lags.
        example.send_signal(signal.SIGSTOP)  # So that no stall of the test's looks like a time-out.
        self.inject([frame(mold(n, 1), group) for _, n, group in sorted(sent)])
        self.finish(len(sent))
        self.nicctl("remove-flow", "g")
        example.send_signal(signal.SIGCONT)
        self.assertEqual(example.communicate()[0].splitlines(), [
            "gap: 41 to 42", "gap: 99 to 99", "A: 95 received, 95 first", "B: 94 received, 2 first",
            "97 messages, 3 missing"])

    def test_spectrum_finds_a_tone(self):
        tone = 16384 * np.exp(-2j * np.pi * 0.125 * np.arange(100 * 256))
        samples = tone.view(float).round().astype(">i2").reshape(100, -1)
        frames = [frame(vita49(n, row.tobytes())) for n, row in enumerate(samples)]
        frames[20:40] = [frame(struct.pack(">III", 0x40000003, 1, 0)), frame(b"x")]
        lines = self.output([*SPECTRUM, "--plot", self.dir / "plot.png"], frames)
        self.assertEqual(lines[:2], ["80 transforms, 20 packets lost", "-125000 Hz -6.0 dBFS"])
        self.assertEqual(imread(self.dir / "plot.png").shape[:2], (480, 640))

    def test_a_lost_packet_is_red_in_its_image(self):
        image = np.arange(16 * 8, dtype="<u2").reshape(4, -1)
        frames = [frame(sls(n, part, image[part].tobytes()))
                  for n in (1, 2) for part in range(4) if (n, part) != (2, 1)]
        command = [sys.executable, "client/examples/detector_images.py", "f", self.dir / "images",
                   "--rows", "16", "--columns", "8", "--packets", "4"]
        self.assertEqual(self.output(command, frames)[:2],
                         ["frame 1: 0 packets lost", "frame 2: 1 packets lost"])
        red = (imread(self.dir / "images/frame-2.png") == [1, 0, 0, 1]).all(axis=2)
        self.assertEqual(np.flatnonzero(red).tolist(), list(range(32, 64)))


class Difi(DaemonTest):
    def test_spectrum_of_a_real_capture(self):
        self.add_flow("--udp", "4991")
        example = self.spawn([*SPECTRUM, "--bits", "8"], "listening on f")
        self.inject_file(os.environ["NICD_CAPTURES"] + "/difi_Example1_1Msps_8bits.pcapng")
        self.finish(112)
        lines = example.communicate()[0].splitlines()
        self.assertEqual(lines[0], "200 transforms, 0 packets lost")
        self.assertEqual(len(lines), 6)


if sys.argv[1:] == ["Difi"] and not os.environ.get("NICD_CAPTURES"):
    print("SKIPPED: needs captures: set NICD_CAPTURES")
else:
    unittest.main()
