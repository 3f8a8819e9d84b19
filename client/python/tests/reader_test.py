#!/usr/bin/python3 -B
import asyncio
import gc
import os
import signal
import struct
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_network
from itertools import islice
from pathlib import Path

import numpy as np
from harness import PATIENCE, DaemonTest, frame, wait_until

import nicd


def numbered(count, size=100):
    return [number.to_bytes(4, "big") * (size // 4) for number in range(count)]


def is_polling(thread):
    return "poll" in Path(f"/proc/{thread}/wchan").read_text()


class ReaderTest(DaemonTest):
    def attach(self, *flags, **options):
        self.add_flow(*flags)
        return self.enterContext(nicd.Reader("f", **options))

    def batch_of(self, frames, *flags):
        reader = self.attach(*flags)
        self.inject(frames)
        self.finish(len(frames))
        return reader.receive()

    def test_iteration_resumes_after_a_break_and_ends_with_end(self):
        reader = self.attach()
        frames = [frame(payload) for payload in numbered(50)]
        self.inject(frames)
        self.finish(50)
        got = [bytes(packet.data) for packet in islice(reader, 7)]
        got += [bytes(item.data) if isinstance(item, nicd.Packet) else item for item in reader]
        self.assertEqual(got[:-1], frames)
        self.assertEqual(got[-1].reason, nicd.EndReason.FLOW_REMOVED)
        self.assertEqual(reader.totals(), nicd.Totals(50, 0, 0))

    def test_a_flow_is_listed_with_its_rules(self):
        self.assertEqual(nicd.list_flows(), [])
        self.add_flow("--dst", "[ff15::/120]:5000-5007", "--vlan", "7", "--queues", "2",
                      "--src-mac", "2:0:0:0:0:1", "--on-demand")
        [flow] = nicd.list_flows()
        self.assertEqual((flow.name, flow.interface, flow.queues, flow.up, flow.on_demand),
                         ("f", "mlx5_0", 2, True, True))
        self.assertEqual(flow.rules, (nicd.Rule(
            1, "udp", ip_network("ff15::/120"), None, range(5000, 5008), range(65536), 0x86dd, 7,
            None, "02:00:00:00:00:01", None, True),))

    def test_a_reader_gets_what_it_has_subscribed_to(self):
        reader = self.attach("--on-demand", "--dst", "192.0.2.0/24")
        reader.subscribe("192.0.2.3:4991", "192.0.2.4:4991")
        reader.unsubscribe("192.0.2.3:4991")
        with self.assertRaisesRegex(nicd.NotPermittedError, "flow f: 10.0.0.1:5: it is outside"):
            reader.subscribe("192.0.2.2:4991", "10.0.0.1:5")
        frames = [frame(b"", f"192.0.2.{host}") for host in (2, 3, 4)]
        self.inject(frames)
        self.finish(1)
        self.assertEqual([bytes(packet.data) for packet in reader.receive()], frames[2:])

    def test_a_card_verifies_checksums_and_cuts_nothing(self):
        reader = self.attach()
        self.inject([frame(bytes(100))])
        self.assertTrue(reader.verifies_checksums)
        self.assertEqual(list(reader.receive().wire_lengths), [142])

    def test_a_snapped_file_keeps_its_wire_lengths(self):
        frames = [frame(bytes(size - 42)) for size in (700, 1514, 80)]
        records = (struct.pack("=4I", 1, 0, len(each[:96]), len(each)) + each[:96]
                   for each in frames)
        path = self.dir / "snapped.pcap"
        path.write_bytes(struct.pack("=IHH4I", 0xa1b2c3d4, 2, 4, 0, 0, 96, 1) + b"".join(records))
        self.nicctl("add-interface", path)
        reader = self.attach("--all", "--interface", "snapped")
        self.assertFalse(reader.verifies_checksums)
        batch = reader.receive()
        self.assertEqual(list(batch.lengths), [96, 96, 80])
        self.assertEqual(list(batch.wire_lengths), [700, 1514, 80])
        self.assertEqual([packet.wire_length for packet in batch], [700, 1514, 80])

    def test_a_named_reader_resumes_with_the_same_indexes(self):
        first = self.attach(name="tape")
        self.inject([frame(payload) for payload in numbered(5)])
        wait_until(lambda: first.counters().lag == 5)
        with first.receive() as batch:
            self.assertEqual(batch.indexes.tolist(), [0, 1, 2, 3, 4])
        first.close()
        self.inject([frame(payload) for payload in numbered(3)])
        second = self.enterContext(nicd.Reader("f", name="tape", resume=True))
        self.assertEqual((first.resumed, second.resumed), (False, True))
        self.assertEqual([packet.queue_index for packet in islice(second, 3)], [5, 6, 7])

    def test_a_skip_counts_what_was_fetched_and_not_yet_seen(self):
        reader = self.attach()
        self.inject([frame(payload) for payload in numbered(50)])
        wait_until(lambda: reader.counters(0).queue_received == 50)
        next(iter(reader))
        self.assertEqual(reader.skip(), 49)
        self.inject([frame(b"new")])
        self.assertEqual(next(iter(reader)).queue_index, 50)

    def test_evenly_spaced_payloads_are_a_read_only_view(self):
        payloads = numbered(20)
        batch = self.batch_of([frame(payload) for payload in payloads])
        view = batch.udp.payloads.view()
        self.assertEqual([row.tobytes() for row in view], payloads)
        self.assertTrue(np.may_share_memory(view, batch.frames.pool))
        self.assertEqual(batch.lengths.tolist(), [142] * 20)
        with self.assertRaises(ValueError):
            batch.frames.pool.flags.writeable = True

    def test_mixed_packets(self):
        batch = self.batch_of([frame(b"abc"), frame(b"x" * 900, protocol=1),
                               frame(b"defg", vlan=True), frame(b""), frame(b"hij")])
        udp = batch.udp
        self.assertEqual(udp.valid.tolist(), [True, False, True, True, True])
        self.assertEqual(udp.lengths.tolist(), [3, 0, 4, 0, 3])
        self.assertEqual(udp.destination_ports.tolist(), [4991, 0, 4991, 4991, 4991])
        self.assertIsNone(udp.payloads.view())
        self.assertRaises(nicd.LayoutError, udp.payloads.rows)
        self.assertEqual(udp.payloads[udp.lengths >= 3].rows(3).tobytes(), b"abcdefhij")
        self.assertEqual([each.udp_payload for each in batch], [b"abc", None, b"defg", b"", b"hij"])

    def test_chains_are_joined_or_marked(self):
        self.nicctl("add-interface", "mlx5_0", "--rx-mode", "legacy")
        payloads = [os.urandom(size) for size in (1400, 30, 700)]
        batch = self.batch_of([frame(each) for each in payloads], "--all", "--stride", "512")
        self.assertEqual([packet.udp_payload for packet in batch], payloads)
        self.assertEqual(batch.lengths.tolist(), [1442, 72, 742])
        self.assertEqual(batch.udp.payloads.whole.tolist(), [False, True, False])
        self.assertEqual(batch.udp.payloads.joined().lengths.tolist(), [1400, 30, 700])
        self.assertEqual(batch.udp.payloads[::2].rows(600).tobytes(),
                         payloads[0][:600] + payloads[2][:600])

    def test_jumbo_frames_are_rows_in_every_mode(self):
        payloads = [os.urandom(8192) for _ in range(12)]
        frames = [frame(each) for each in payloads]
        for mode in "striding", "striding-scatter", "legacy", "verbs":
            with self.subTest(mode):
                self.nicctl("add-interface", "mlx5_0", "--rx-mode", mode)
                batch = self.batch_of(frames)
                self.assertEqual(batch.frames.whole.all(), mode == "striding")
                self.assertEqual(batch.udp.payloads.rows().tobytes(), b"".join(payloads))
                self.assertEqual(batch.udp.payloads[3:5].view().tobytes(), b"".join(payloads[3:5]))
                self.assertEqual(batch.frames.rows().tobytes(), b"".join(frames))
                self.nicctl("remove-interface", "mlx5_0", "--force")

    def test_every_loss_is_a_gap(self):
        reader = self.attach(ring_entries=256)
        self.inject(frame(payload) for payload in numbered(2000))
        self.finish(2000)
        items = list(reader.batches())
        lost = sum(item.lost for item in items if isinstance(item, nicd.Gap))
        self.assertGreater(lost, 0)
        self.assertEqual(lost + sum(len(it) for it in items if isinstance(it, nicd.Batch)), 2000)

    def test_views_outlive_release_the_daemon_and_close(self):
        reader = self.attach()
        self.inject([frame(b"first")])
        first = reader.receive()
        pool, data = first.frames.pool, next(iter(first)).data
        self.inject([frame(b"held")])
        held = reader.receive().hold()
        self.assertRaises(nicd.ReleasedError, getattr, first, "frames")
        self.stop_daemon()
        self.assertIsNone(reader.receive(0.01))
        self.assertEqual([packet.udp_payload for packet in held], [b"held"])
        held.release()
        reader.close()
        del first, held
        gc.collect()
        self.assertIn(b"first", bytes(data))
        self.assertIn(b"first", pool.tobytes())
        mapping = f"{pool.ctypes.data:x}-"
        del pool, data
        self.assertNotIn(mapping, Path("/proc/self/maps").read_text())

    def test_an_unclean_end_raises(self):
        items = iter(self.attach(reconnect=False))
        self.stop_daemon()
        self.assertEqual(next(items).reason, nicd.EndReason.DAEMON_GONE)
        self.assertRaises(nicd.StreamError, next, items)

    def test_close_from_another_thread_ends_a_wait(self):
        reader = self.attach()
        self.assertIsNone(reader.receive(0.01))
        with ThreadPoolExecutor(1) as pool:
            thread = pool.submit(threading.get_native_id).result()
            waiting = pool.submit(reader.receive)
            wait_until(lambda: is_polling(thread))
            self.assertRaisesRegex(nicd.UsageError, "another thread", reader.receive)
            reader.close()
            self.assertIsInstance(waiting.exception(PATIENCE), nicd.ClosedError)

    def test_ctrl_c_ends_a_wait(self):
        self.add_flow()
        child = self.spawn([sys.executable, "-c", "import nicd, signal, sys\n"
                            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
                            "r = nicd.Reader('f'); print('ready', file=sys.stderr)\n"
                            "try: r.receive()\n"
                            "except KeyboardInterrupt: print(r.receive(0))"], "ready")
        wait_until(lambda: is_polling(child.pid))
        child.send_signal(signal.SIGINT)
        self.assertEqual(child.communicate()[0], "None\n")

    def test_asyncio_waits_cancels_and_closes(self):
        reader = self.attach()
        got = []

        async def collect():
            async for packet in reader:
                got.append(bytes(packet.udp_payload))

        async def main():
            with self.assertRaises(TimeoutError):
                await asyncio.wait_for(reader.receive_async(), 0.01)
            task = asyncio.create_task(collect())
            await asyncio.to_thread(self.inject, map(frame, numbered(30)))
            await asyncio.to_thread(wait_until, lambda: len(got) == 30)
            await asyncio.to_thread(reader.close)
            with self.assertRaises(nicd.ClosedError):
                await task

        asyncio.run(main())
        self.assertEqual(got, numbered(30))

    def test_errors_name_their_cause(self):
        self.assertRaisesRegex(nicd.UnknownFlowError, "absent", nicd.Reader, "absent")
        self.assertRaises(nicd.NoDaemonError, nicd.Reader, "f", run_dir=self.dir)
        self.assertRaisesRegex(nicd.UsageError, "queue", nicd.Reader, "f", queue=2**32)
        self.assertRaisesRegex(nicd.UsageError, "NUL", nicd.Reader, "f\0g")


unittest.main()
