"""An installed nicd on one end of a veth pair, between two namespaces with no way out."""

import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

PATIENCE = 60
NOBODY = 65534
CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None)


def wait_until(condition, what=lambda: "waited in vain"):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, what()
        time.sleep(0.005)


def sh(line):
    subprocess.run(line, shell=True, check=True)


def new_network():
    assert libc.unshare(CLONE_NEWNET) == 0
    return open("/proc/thread-self/ns/net")


class Program:
    def __init__(self, test, command, **options):
        self._out, self._err = (test.enterContext(tempfile.NamedTemporaryFile()) for _ in "12")
        self.process = test.enterContext(subprocess.Popen(
            command, stdout=self._out, stderr=self._err, cwd=test.dir, **options))
        test.addCleanup(self.process.kill)

    def out(self):
        return Path(self._out.name).read_bytes()

    def err(self):
        return Path(self._err.name).read_text(errors="replace")

    def says(self, text):
        def has_said():
            return text in self.err() or text.encode() in self.out()

        wait_until(lambda: self.process.poll() is not None or has_said(), self.err)
        assert has_said(), f"no {text!r} in {self.out()[-2000:]!r} {self.err()}"
        return self

    def wait(self, status=0):
        wait_until(lambda: self.process.poll() is not None, self.err)
        assert self.process.returncode == status, f"{self.process.returncode}: {self.err()}"
        return self

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()


class ProgramTest(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="nicd-", dir="/tmp")))
        self.dir.chmod(0o777)
        for path, place in {"tools/nicctl/nicctl": "bin", "client/pcap/libnicd-pcap.so": "lib/nicd",
                            "client/udp/libnicd-udp.so": "lib/nicd"}.items():
            (self.dir / place).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, self.dir / place)
        for script in Path("tests/programs").glob("*.py"):
            shutil.copy(script, self.dir)
        os.environ.update(NICD_RUN_DIR=str(self.dir / "run"), HOME=str(self.dir), TMPDIR="/tmp",
                          PATH=f"{self.dir}/bin:/usr/bin:/usr/sbin", PYTHONDONTWRITEBYTECODE="1")
        self.make_network()
        self.start_daemon()

    def make_network(self):
        self.far = self.enterContext(new_network())
        self.wire = self.enterContext(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        near = self.enterContext(new_network())
        sh("ip link add near address 02:00:00:00:00:02 mtu 9000 type veth peer name far address "
           f"02:00:00:00:00:01 mtu 9000 netns /proc/{os.getpid()}/fd/{self.far.fileno()}")
        for space, name, host in (self.far, "far", 1), (near, "near", 2):
            assert libc.setns(space.fileno(), CLONE_NEWNET) == 0
            sh(f"ip link set lo up && ip link set {name} addrgenmode none up && "
               f"ip address add 192.0.2.{host}/24 dev {name} && "
               f"ip address add 2001:db8::{host}/64 dev {name} nodad && "
               f"ip route add 224.0.0.0/4 dev {name}")
            if name == "far":
                self.wire.bind(("far", 0))

    def start_daemon(self, *before):
        self.daemon = Program(self, [*before, os.path.abspath("daemon/nicd"), "--run-dir",
                                     self.dir / "run"]).says(" is ready in ")

    def stop_daemon(self):
        self.daemon.process.terminate()
        self.daemon.wait()

    def use_model(self, *interface):
        self.stop_daemon()
        self.start_daemon(os.path.abspath("tools/nicsim/nicsim"), "--control", self.dir / "card",
                          "--")
        self.nicctl("add-interface", "mlx5_0", *interface)

    def inject(self, capture):
        (self.dir / "in.pcap").write_bytes(capture)
        subprocess.check_output(["tools/nicsim/nicsim", "ctl", self.dir / "card", "inject",
                                 self.dir / "in.pcap", "--lossless"])

    def nicctl(self, *arguments):
        return json.loads(subprocess.check_output(["nicctl", "--json", *arguments]))

    def add_flow(self, *flags, name="f"):
        if not self.nicctl("list-interfaces")["interfaces"]:
            self.nicctl("add-interface", "near")
        self.nicctl("add-flow", "--name", name, "--allow-user", "nobody", *flags)

    def stats(self):
        return self.nicctl("stats", "f")["flows"][0]

    def await_readers(self, count=1):
        wait_until(lambda: sum(len(queue["readers"]) for queue in self.stats()["queues"]) == count)

    def await_no_lag(self):
        wait_until(lambda: not any(reader["lag_descriptors"] or reader["behind_packets"]
                                   for queue in self.stats()["queues"]
                                   for reader in queue["readers"]))

    def send(self, frames):
        """No faster than nicd takes them from the kernel, so that the flow f gets them all."""
        for at in range(0, len(frames), 200):
            due = self.stats()["received_packets"] + len(frames[at:at + 200])
            for frame in frames[at:at + 200]:
                self.wire.send(frame)
            wait_until(lambda: self.stats()["received_packets"] >= due)

    def as_nobody(self, *command, **options):
        return Program(self, command, user=NOBODY, group=NOBODY, extra_groups=[], **options)

    def launch(self, *command, **options):
        return self.as_nobody("nicctl", "run", "-v", "--", *command, **options)

    def from_far(self, *command):
        return Program(self, ["nsenter", f"--net=/proc/{os.getpid()}/fd/{self.far.fileno()}",
                              *command])


def main():
    if os.geteuid() != 0 or libc.unshare(CLONE_NEWNET) != 0:
        print("SKIPPED: needs root: network namespaces, an XDP program and another user")
        sys.exit()
    unittest.main()
