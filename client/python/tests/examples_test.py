#!/usr/bin/python3 -B
import os
import struct
import sys
import unittest

import numpy as np
from harness import DaemonTest, frame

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
        sent = [(n, n, a) for n in range(1, 101) if n not in (10, 40, 41, 42, 99)]
        sent += [(n + 5, n, b) for n in range(1, 100) if n not in (20, 41, 42, 43, 99)]  # It lags.
        frames = [frame(struct.pack(">Q", n), group) for _, n, group in sorted(sent)]
        self.assertEqual(self.output(["client/ab_gaps", "f", a, b], frames), [
            "gap: 41 to 42", "gap: 99 to 99", "A: 95 received, 95 first", "B: 94 received, 2 first",
            "97 messages, 3 missing"])

    def test_spectrum_finds_a_tone(self):
        tone = 16384 * np.exp(-2j * np.pi * 0.125 * np.arange(40 * 256))
        samples = tone.view(float).round().astype(">i2").reshape(40, -1)
        frames = [frame(struct.pack(">IIIQ", 0x14600000 | n % 16 << 16 | 262, 1, 0, 0)
                        + row.tobytes() + bytes(4)) for n, row in enumerate(samples)]
        frames[7:7] = [frame(struct.pack(">III", 0x40000003, 1, 0)), frame(b"x")]
        self.assertEqual(self.output(SPECTRUM, frames)[:2],
                         ["40 data packets, 40 transforms", "-125000 Hz -6.0 dBFS"])


class Difi(DaemonTest):
    def test_spectrum_of_a_real_capture(self):
        self.add_flow("--udp", "4991")
        example = self.spawn([*SPECTRUM, "--bits", "8"], "listening on f")
        self.inject_file(os.environ["NICD_CAPTURES"] + "/difi_Example1_1Msps_8bits.pcapng")
        self.finish(112)
        lines = example.communicate()[0].splitlines()
        self.assertEqual(lines[0], "100 data packets, 200 transforms")
        self.assertEqual(len(lines), 6)


if sys.argv[1:] == ["Difi"] and not os.environ.get("NICD_CAPTURES"):
    print("SKIPPED: needs captures: set NICD_CAPTURES")
else:
    unittest.main()
