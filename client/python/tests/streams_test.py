#!/usr/bin/python3 -B
"""The tracker, the assembler and the arbiter, from Python."""

import struct
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import PATIENCE, DaemonTest, frame
from traffic import data, mold, rtp, sls, spead2_payloads

import nicd


class Streams(DaemonTest):
    def send(self, payloads):
        self.inject([frame(each) for each in payloads])
        self.finish(len(payloads))

    def test_a_tracker_for_a_protocol_of_ones_own(self):
        self.add_flow()
        tracker = nicd.Tracker(nicd.Protocol(number=nicd.Field(4, 12, "little")))
        with nicd.Reader("f") as reader:
            self.send([struct.pack("<H", n << 4) for n in (4094, 4095, 2, 1, 1)] + [b"x"])
            for item in reader.batches():
                tracker.add(item)
        counts = tracker.counts()
        self.assertEqual((counts.packets, counts.lost_on_network, counts.late, counts.repeated,
                          counts.malformed), (6, 1, 1, 1, 1))

    def test_frames_fill_the_users_arrays_from_chains(self):
        self.nicctl("add-interface", "mlx5_0", "--rx-mode", "striding-scatter")
        self.add_flow()
        images = np.arange(10 * 4 * 4096, dtype="<u2").reshape(10, 4, 4096)
        memory = [np.ones((128, 128), "<u2") for _ in range(4)]
        with nicd.Assembler("f", nicd.Protocol("sls", parts=4), slot_bytes=8192,
                            memory=memory) as assembler:
            self.send([sls(n, part, images[n, part].tobytes())
                       for n in range(10) for part in (1, 0, 3, 2) if (n, part) != (6, 2)])
            images[6, 2] = 0
            for n, chunk in enumerate(assembler):
                self.assertTrue(any(chunk.data is array for array in memory))
                self.assertEqual((chunk.number, chunk.data.tobytes()), (n, images[n].tobytes()))
                self.assertEqual(chunk.present.tolist(), [[True, True, n != 6, True]])
            self.assertEqual((n, assembler.ended, assembler.counts().lost), (9, True, 1))

    def test_heaps_from_spead2s_sender(self):
        self.add_flow()
        with nicd.Assembler("f", "spead", slot_bytes=1000, numbers=8) as assembler:
            payloads = spead2_payloads()
            self.send(payloads[:6] + payloads[:6:-1])
            [chunk] = assembler
        wanted = np.arange(3000, dtype="<u2")
        wanted[632:772] = 0
        self.assertEqual(chunk.data[2:].tobytes(), wanted.tobytes())
        self.assertEqual(chunk.lengths.tolist(), [0, 0, 1000, 720, 1000, 1000, 1000, 1000])
        self.assertEqual((chunk.begin, chunk.end, chunk.missing), (2, 8, 1))

    def test_a_thread_for_each_flow_fills_the_same_chunks(self):
        self.add_flow("--dst", "192.0.2.2")
        self.nicctl("add-flow", "--name", "g", "--dst", "192.0.2.3")
        with nicd.Assembler(["f", "g"], "rtp", slot_bytes=32, numbers=50,
                            timeout=None) as assembler:
            self.inject(frame(rtp(n, data(n)), f"192.0.2.{2 + n % 2}") for n in range(2000))
            self.finish(2000)
            self.nicctl("remove-flow", "g")
            with ThreadPoolExecutor(2) as pool:
                shares = pool.map(lambda source: [(chunk.index, chunk.data.tobytes())
                                                  for chunk in assembler.chunks(source)], (0, 1))
                chunks = sorted(sum(shares, []))
        self.assertEqual(b"".join(each for _, each in chunks), b"".join(map(data, range(2000))))

    def test_no_python_runs_for_each_packet(self):
        self.add_flow()
        with nicd.Assembler("f", "rtp", slot_bytes=32, numbers=5000) as assembler:
            self.send([rtp(n, data(n)) for n in range(5000)])
            calls = []
            sys.setprofile(lambda *_: calls.append(1))
            chunk = assembler.receive()
            sys.setprofile(None)
        self.assertTrue(chunk.present.all())
        self.assertLess(len(calls), 1000)

    def test_flushing_and_closing_while_another_thread_waits(self):
        self.add_flow()
        assembler = nicd.Assembler("f", "rtp", slot_bytes=32, numbers=4, timeout=None)
        self.inject([frame(rtp(n, data(n))) for n in (0, 2)])
        while assembler.counts().packets < 2:
            self.assertIsNone(assembler.receive(0.01))
        self.assertEqual([chunk.present.tolist() for chunk in assembler.flush()],
                         [[True, False, True, False]])
        threading.Timer(0.05, assembler.close).start()
        self.assertRaises(nicd.ClosedError, assembler.receive, PATIENCE)

    def test_an_arbiter_gives_batches_and_notices(self):
        self.add_flow("--dst", "192.0.2.2")
        self.nicctl("add-flow", "--name", "g", "--dst", "192.0.2.3")
        with nicd.Arbiter([nicd.Reader("f"), "g"], "moldudp64", timeout=None) as arbiter:
            new = b"SESSION002"
            self.inject([frame(each) for each in (mold(1, 2), mold(8, 1), mold(1, 1, new))]
                        + [frame(each, "192.0.2.3") for each in (mold(2, 3), mold(8, 1))])
            self.finish(5)
            self.nicctl("remove-flow", "g")
            rows = []
            for event in arbiter:
                if isinstance(event, nicd.Messages):
                    rows += zip(event.numbers, event.skips, event.lines, event.payloads.lengths)
                else:
                    rows.append(type(event) if isinstance(event, nicd.Restart) else event)
            self.assertEqual(rows, [(1, 0, 0, 20), (2, 1, 1, 30), nicd.SequenceGap(5, 0, 3, 0),
                                    (8, 0, 0, 10), nicd.Restart, (1, 0, 0, 10)])
            self.assertEqual((arbiter.counts().messages, arbiter.line(1).wins,
                              arbiter.line(0).stream.lost), (6, 1, 5))

    def test_mistakes_are_named(self):
        self.add_flow()
        for message, call in [
                ("choose from", lambda: nicd.Tracker("vita")),
                ("`parts`", lambda: nicd.Assembler("f", "sls", slot_bytes=8)),
                ("8 bytes", lambda: nicd.Assembler("f", "rtp", slot_bytes=8,
                                                   memory=[np.zeros(7, "u1")] * 4)),
                ("in use", lambda: nicd.Arbiter([nicd.Reader("f")] * 2, "rtp"))]:
            self.assertRaisesRegex(nicd.UsageError, message, call)


unittest.main()
