#!/usr/bin/python3 -B
"""nicd.Sender, from one port of the model to a reader on the other."""

import os
import time
import unittest

import numpy as np
from harness import PATIENCE, DaemonTest, frame

import nicd


class SenderTest(DaemonTest):
    NICSIM = ["--pair"]

    def setUp(self):
        super().setUp()
        self.nicctl("add-interface", "mlx5_0", "--name", "tx", "--allow-send-user",
                    str(os.getuid()))
        self.nicctl("add-interface", "mlx5_1", "--name", "rx")
        self.add_flow("--interface", "rx", "--udp", "4991")
        self.reader = self.enterContext(nicd.Reader("f"))
        self.sender = nicd.Sender("tx", ring_entries=64)
        self.addCleanup(self.sender.close)

    def received(self, count, take):
        self.sender.flush(PATIENCE)
        self.finish(count)
        return [take(item) for item in self.reader if not isinstance(item, nicd.End)]

    def test_frames_leave_unchanged_through_a_short_ring(self):
        frames = [frame(bytes([i]) * (20 + i)) for i in range(200)]
        self.assertTrue(self.sender.send(frames[0]))
        self.assertEqual(self.sender.send_batch(frames[1:]), 199)
        self.assertEqual(self.received(200, lambda packet: bytes(packet.data)), frames)
        self.assertEqual(self.sender.completed, 200)

    def test_an_arrays_rows_become_datagrams_with_checksums(self):
        rows = np.arange(200 * 50, dtype="<u2").reshape(100, 100)[:, ::2]
        for source, group in ("192.0.2.1", "239.1.2.3"), ("2001:db8::1", "ff15::1"):
            headers = nicd.UdpHeaders((source, 1), (group, 4991), source_mac=self.sender.mac)
            self.assertEqual(self.sender.send_udp(headers, rows), 100)
        got = self.received(200, lambda packet: (
            bytes(packet.data)[-100:], nicd.Flag.L4_CHECKSUM_OK in nicd.Flag(packet.flags)))
        self.assertEqual(got, [(row.tobytes(), True) for row in rows] * 2)

    def test_a_paced_sender_is_never_early(self):
        with nicd.Sender("tx", bitrate=8e6) as paced:
            start = time.monotonic()
            self.assertEqual(paced.send_batch([frame(bytes(958))] * 201), 201)
            self.assertGreaterEqual(time.monotonic() - start, 0.2)
        with nicd.Sender("tx", rate=0.001) as slow:
            self.assertEqual(slow.send_batch([frame(b"")] * 2, timeout=0.01), 1)
        self.assertEqual(self.received(202, len), [1000] * 201 + [60])
        self.assertRaises(nicd.UsageError, nicd.Sender, "tx", rate=1, bitrate=1)

    def test_mistakes_send_nothing(self):
        for frames in [frame(b""), bytes(13)], [bytes(1 << 20)], np.zeros(60, np.uint8):
            self.assertRaises(nicd.UsageError, self.sender.send_batch, frames)
        self.assertRaises(nicd.UnknownFlowError, nicd.Sender, "absent")
        self.assertRaises(nicd.UsageError, nicd.UdpHeaders, ("192.0.2.1", 1), ("192.0.2.2", 2),
                          source_mac=self.sender.mac)
        self.sender.flush(PATIENCE)
        self.assertEqual(self.sender.completed, 0)
        self.sender.close()
        self.assertRaises(nicd.ClosedError, self.sender.send, frame(b""))


if __name__ == "__main__":
    unittest.main()
