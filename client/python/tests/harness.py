"""The real nicd on the model of a card, fed with generated captures."""

import json
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

PACKAGE = os.path.abspath("client/python")
sys.path.insert(0, PACKAGE)
PATIENCE = 60


def frame(payload, dst="192.0.2.2", vlan=False, protocol=17):
    ip = struct.pack(">BBHIBBH4s4s", 0x45, 0, 28 + len(payload), 0, 64, protocol, 0,
                     socket.inet_aton("192.0.2.1"), socket.inet_aton(dst))
    ip = ip[:10] + struct.pack(">H", -sum(struct.unpack(">10H", ip)) % 0xffff) + ip[12:]
    udp = struct.pack(">4H", 40000, 4991, 8 + len(payload), 0)
    ethernet = bytes.fromhex("020000000002 020000000001" + "81000007" * vlan + "0800")
    return (ethernet + ip + udp + payload).ljust(60, b"\0")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


class DaemonTest(unittest.TestCase):
    NICSIM: list[str] = []

    def setUp(self):
        signal.alarm(3 * PATIENCE)
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="nicd-", dir="/tmp")))
        os.environ.update(NICD_RUN_DIR=str(self.dir / "run"), PYTHONPATH=PACKAGE,
                          PYTHONDONTWRITEBYTECODE="1")
        self.start_daemon()

    def spawn(self, command, ready):
        """Returns once `ready` is on the program's standard error."""
        log = self.enterContext(tempfile.NamedTemporaryFile())
        process = self.enterContext(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True))
        self.addCleanup(process.kill)
        text = Path(log.name).read_text
        wait_until(lambda: ready in text() or process.poll() is not None)
        self.assertIn(ready, text())
        return process

    def start_daemon(self):
        self.daemon = self.spawn(
            ["tools/nicsim/nicsim", "--control", self.dir / "card", *self.NICSIM, "--",
             "daemon/nicd", "--run-dir", self.dir / "run", "--state-dir", self.dir / "state"],
            " is ready in ")

    def stop_daemon(self):
        self.daemon.terminate()
        self.daemon.wait()

    def nicctl(self, *arguments):
        return subprocess.check_output(["tools/nicctl/nicctl", *arguments], text=True)

    def add_flow(self, *flags):
        self.nicctl("add-flow", "--name", "f", "--buffer", "16M", *(flags or ["--all"]))

    def inject_file(self, path):
        subprocess.check_output(
            ["tools/nicsim/nicsim", "ctl", self.dir / "card", "inject", path, "--lossless"])

    def inject(self, frames):
        records = (struct.pack("=4I", 1, 0, len(each), len(each)) + each for each in frames)
        header = struct.pack("=IHH4I", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 1)
        (self.dir / "in.pcap").write_bytes(header + b"".join(records))
        self.inject_file(self.dir / "in.pcap")

    def received_by_all_flows(self):
        flows = json.loads(self.nicctl("--json", "stats"))["flows"]
        return sum(int(queue["received_packets"]) for flow in flows for queue in flow["queues"])

    def await_received(self, count):
        wait_until(lambda: self.received_by_all_flows() == count)

    def finish(self, count):
        """Removes the flow once the daemon has taken `count` packets."""
        self.await_received(count)
        self.nicctl("remove-flow", "f")
