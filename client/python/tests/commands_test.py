#!/usr/bin/python3 -B
"""nicctl assemble, arbitrate and paced send, on the model."""

import json
import os
import signal
import struct
import subprocess
import sys
import time
import unittest

import numpy as np
from harness import DaemonTest, frame, wait_until
from traffic import data, gvsp, iextp, mdp3, mold, read_pcap, rtp, sls, spead2_payloads, vita49

NICCTL = "tools/nicctl/nicctl"
A, B = "239.1.1.1", "239.1.1.2"


class Commands(DaemonTest):
    def run_until_signal(self, arguments, inject):
        """The command is stopped meanwhile, so it finds the packets and the signal together."""
        command = self.spawn([NICCTL, "--json", *arguments, "-w", self.dir / "out"], "listening on")
        command.send_signal(signal.SIGSTOP)
        inject(command)
        command.send_signal(signal.SIGINT)
        command.send_signal(signal.SIGCONT)
        summary = json.loads(command.communicate()[0])
        self.assertEqual(command.returncode, 0)
        return summary

    def assemble(self, protocol, payloads, *flags):
        def inject(command):
            self.inject([frame(each) for each in payloads])
            self.await_received(before + len(payloads))

        before = self.received_by_all_flows()
        summary = self.run_until_signal(["assemble", "f", "--protocol", protocol, *flags], inject)
        return (self.dir / "out").read_bytes(), summary


class Assemble(Commands):
    def setUp(self):
        super().setUp()
        self.add_flow()

    def test_loss_reordering_repeats_a_wrap_and_a_wild_number(self):
        numbers = [n for n in range(65400, 66400) if n % 100 != 7 and not 65600 <= n < 65900]
        sent = numbers[:50] + numbers[60:70] + [numbers[3], 20000] + numbers[50:60] + numbers[70:]
        for name, make in ("rtp", rtp), ("mdp3", mdp3), ("vita49", vita49):
            with self.subTest(name):
                written, summary = self.assemble(name, [make(n, data(n)) for n in sent])
                self.assertEqual(written, b"".join(data(n) if n in numbers else bytes(32)
                                                   for n in range(65400, 66400)))
                counts = [summary[key] for key in ("written_packets", "lost", "repeated_packets",
                                                   "stray_packets", "lost_on_network")]
                self.assertEqual(counts, [693, 307, 1, 1, 307])

    def test_payloads_of_any_length_and_chains(self):
        self.nicctl("set-interface", "mlx5_0", "--rx-mode", "striding-scatter")
        payloads = [data(n, size) for n, size in enumerate([8000, 0, 1, 3000, 100])]
        written, _ = self.assemble("rtp", [rtp(n, each) for n, each in enumerate(payloads)])
        self.assertEqual(written, b"".join(payloads))

    def test_messages_come_once_though_packets_overlap(self):
        for name, make, header in ("moldudp64", mold, 20), ("iextp", iextp, 40):
            written, summary = self.assemble(name, [make(1, 2), make(2, 3), make(5, 0), make(8, 3)])
            self.assertEqual(written, make(1, 4)[header:] + bytes(30) + make(8, 3)[header:])
            self.assertEqual(summary["gap_ranges"], [{"first": 5, "part": 0, "count": 3}])

    def test_frames_stay_in_line_though_nobody_said_their_size(self):
        lost = {0, 4, 10, 11, 12, 13, 14, 19, 28, 29}
        written, summary = self.assemble(
            "sls", [sls(100 + i // 5, i % 5, data(i)) for i in range(30) if i not in lost])
        self.assertEqual(written, b"".join(bytes(32) if i in lost else data(i) for i in range(28)))
        self.assertEqual(summary["lost"], 8)

    def test_gvsp_has_leaders_trailers_and_a_short_last_packet(self):
        sent, wanted = [], b""
        for block in 65534, 65535, 1, 2, 3:
            sent.append(gvsp(block, 0, 1, bytes(36)))
            for packet, size in (1, 32), (2, 32), (3, 10):
                is_lost = (block, packet) in {(65535, 3), (3, 1)} or block == 1
                wanted += bytes(size) if is_lost else data(block + packet, size)
                sent += [] if is_lost else [gvsp(block, packet, 3, data(block + packet, size))]
            sent += [gvsp(block, 4, 2, bytes(8))] * (block != 1)
        self.assertEqual(self.assemble("gvsp", sent)[0], wanted)

    def test_heaps_from_spead2s_sender(self):
        payloads = spead2_payloads()
        whole = np.arange(3000, dtype="<u2").tobytes()
        self.assertEqual(self.assemble("spead", payloads)[0], whole)
        # Of a heap's four packets, the first has less room for data.
        written, summary = self.assemble("spead", payloads[:4] + payloads[10:])
        self.assertEqual(written, whole[:824] + bytes(2264 - 824) + whole[2264:])
        self.assertEqual(summary["lost"], 6)

    def test_a_vast_jump_fills_no_disk(self):
        numbers = (1, 2, 10**9, 10**9 + 1)
        written, summary = self.assemble("mdp3", [mdp3(n, data(n)) for n in numbers])
        self.assertEqual((len(written), summary["unfilled_gaps"]), (128, 1))

    def test_loss_in_nicd_is_told_apart(self):
        def inject(command):
            self.inject([frame(rtp(n, data(n, 1400))) for n in range(19980)])
            self.await_received(19980)
            command.send_signal(signal.SIGCONT)
            wait_until(lambda: (self.dir / "out").stat().st_size > 0)
            self.inject([frame(rtp(n, data(n, 1400))) for n in range(19980, 20000) if n != 19990])
            self.await_received(19999)

        self.nicctl("set-flow", "f", "--buffer", "8M")
        summary = self.run_until_signal(["assemble", "f", "--protocol", "rtp"], inject)
        self.assertGreater(summary["dropped_packets"], 3000)
        self.assertEqual(summary["lost_in_nicd"], summary["dropped_packets"])
        self.assertEqual(summary["lost_on_network"], 1)
        self.assertEqual(summary["written_bytes"], 20000 * 1400)

    def test_a_signal_after_the_daemon_has_gone_still_empties_the_ring(self):
        def inject(command):
            self.inject([frame(rtp(n, data(n))) for n in range(3000)])
            self.await_received(3000)
            self.stop_daemon()

        summary = self.run_until_signal(["assemble", "f", "--protocol", "rtp"], inject)
        self.assertEqual(summary["written_packets"], 3000)

    def test_mistakes_leave_the_file_alone(self):
        (path := self.dir / "out").write_text("kept")
        for arguments, status, message in [
                (["assemble", "f", "--protocol", "mold"], 2, "choose from moldudp64, mdp3"),
                (["assemble", "f", "--protocol", "rtp", "--parts", "4"], 2, "have no parts"),
                (["assemble", "absent", "--protocol", "rtp"], 1, "absent"),
                (["arbitrate", "f", "--protocol", "rtp"], 2, "FLOW_A FLOW_B"),
                (["arbitrate", "f", "f", "--protocol", "rtp"], 2, "named twice")]:
            command = [NICCTL, *arguments, "-w", path]
            result = subprocess.run(command, capture_output=True, text=True)
            self.assertEqual((result.returncode, path.read_text()), (status, "kept"))
            self.assertIn(message, result.stderr)


class Difi(Commands):
    def test_a_real_capture_with_forty_packets_cut_out(self):
        self.add_flow()
        path = os.environ["NICD_CAPTURES"] + "/difi_Example1_1Msps_8bits.pcapng"
        payloads = [each[42:] for _, _, each in read_pcap(path)]
        written, summary = self.assemble("vita49", payloads[:20] + payloads[60:])
        samples = b"".join(each[28:] for each in payloads[:100])
        self.assertEqual(written, samples[:20 * 1440] + bytes(40 * 1440) + samples[60 * 1440:])
        self.assertEqual((summary["lost"], summary["ignored_packets"]), (40, 12))


class Arbitrate(Commands):
    def test_each_message_once_with_exact_gaps(self):
        self.add_flow("--dst", A)
        self.nicctl("add-flow", "--name", "g", "--dst", B)
        sent = [(n, A) for n in range(1, 2000, 2) if n not in (11, 41, 43, 1999)]
        sent += [(n + 100, B) for n in range(1, 1999, 2) if n not in (21, 43, 45)]
        frames = [frame(mold(time - 100 * (line == B), 2), line) for time, line in sorted(sent)]
        frames += [frame(mold(2001, 0), line) for line in (A, B)]

        def inject(command):
            self.inject(frames)
            self.await_received(len(frames))

        summary = self.run_until_signal(["arbitrate", "f", "g", "--protocol", "moldudp64"], inject)
        self.assertEqual([each for _, _, each in read_pcap(self.dir / "out")],
                         [frame(mold(n, 2), B if n in (11, 41) else A)
                          for n in range(1, 1999, 2) if n != 43])
        self.assertEqual([(gap["first"], gap["count"]) for gap in summary["gap_ranges"]],
                         [(43, 2), (1999, 2)])
        self.assertEqual([(line["flow"], line["wins"], line["lost"]) for line in summary["lines"]],
                         [("f", 996, 8), ("g", 2, 8)])

    def test_a_silent_line_holds_nothing_up_for_long(self):
        self.add_flow("--dst", A)
        self.nicctl("add-flow", "--name", "g", "--dst", B)
        command = self.spawn([NICCTL, "arbitrate", "f", "g", "--protocol", "mdp3", "-c", "3", "-w",
                              self.dir / "out"], "listening on f and g")
        self.inject([frame(mdp3(n, b""), A) for n in (1, 2, 5)])
        self.assertEqual(command.wait(), 0)
        self.assertEqual(len(read_pcap(self.dir / "out")), 3)


class Send(DaemonTest):
    NICSIM = ["--pair"]

    def test_paced_sending_is_never_early(self):
        self.nicctl("add-interface", "mlx5_0", "--name", "tx")
        each = frame(bytes(958))
        records = (struct.pack("=4I", 5, 10_000 * i, 1000, 1000) + each for i in range(51))
        header = struct.pack("=IHH4I", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 1)
        (path := self.dir / "in.pcap").write_bytes(header + b"".join(records))
        for flags, seconds in [(["--bitrate", "1.6 Mbit/s"], 0.25), (["--speed", "2"], 0.25),
                               (["--speed", "4x", "--loop", "2"], 0.25), (["--rate", "200"], 0.25)]:
            start = time.monotonic()
            self.assertIn("0 failed", self.nicctl("send", "tx", "-r", path, *flags))
            self.assertGreaterEqual(time.monotonic() - start, seconds)
        for flags in ["--bitrate", "10GB"], ["--bitrate", "0"], ["--bitrate", "1G", "--speed", "1"]:
            result = subprocess.run([NICCTL, "send", "tx", "-r", path, *flags], capture_output=True)
            self.assertEqual(result.returncode, 2)


if sys.argv[1:] == ["Difi"] and not os.environ.get("NICD_CAPTURES"):
    print("SKIPPED: needs captures: set NICD_CAPTURES")
else:
    unittest.main()
