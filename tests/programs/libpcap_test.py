#!/usr/bin/python3 -B
import os
import shutil
import signal
import socket
import subprocess

from frames import contents, numbered, pcap, records, udp
from harness import ProgramTest, main, sh, wait_until

# The calls that Zeek and DPDK make, through the preloaded names.
POLLING_READER = """
import ctypes as c, select, sys, threading
c.CDLL("libpcap.so.0.8")
lib = c.CDLL(None)
lib.pcap_open_live.restype = c.c_void_p
handle = c.c_void_p(lib.pcap_open_live(b"nicd:f", 0, 0, 1, c.create_string_buffer(256)))
header, data = c.POINTER(c.c_uint32 * 6)(), c.c_void_p()
def read(): return lib.pcap_next_ex(handle, c.byref(header), c.byref(data))
assert read() == 0
lib.pcap_setnonblock(handle, 1, None)
fd = lib.pcap_get_selectable_fd(handle)
print("ready", file=sys.stderr, flush=True)
for _ in range(700):
    while select.select([fd], [], []) and read() == 0: pass
    sys.stdout.buffer.write(c.string_at(data, header.contents[4]))
assert read() == 0 and not select.select([fd], [], [], 0)[0]
sent = lib.pcap_sendpacket(handle, b"\\xff" * 12 + b"\\x88\\xb5" + b"x" * 50, 64)
assert sent == 0, sent
threading.Timer(0.01, lib.pcap_breakloop, [handle]).start()
lib.pcap_setnonblock(handle, 0, None)
assert lib.pcap_loop(handle, -1, None, None) == -2 and read() == 0
"""


class LibpcapTest(ProgramTest):
    def tcpdump(self, *arguments, device="nicd:f"):
        return self.launch("tcpdump", "-i", device, "-Uw-", *arguments).says("listening on")

    def test_tcpdump_gets_every_byte_at_once_and_stops_on_ctrl_c(self):
        self.add_flow("--udp", "5000")
        tcpdump = self.tcpdump()
        frames = numbered(500) + numbered(20, 8000) + numbered(1, dst="2001:db8::2", vlan=7)
        self.send(frames)
        wait_until(lambda: len(tcpdump.out()) == len(pcap(frames)))
        self.assertEqual(contents(tcpdump.interrupt().out()), frames)
        tcpdump.says("521 packets received by filter\n0 packets dropped")

    def test_a_filter_sees_a_whole_chain_and_the_snap_length_cuts_after_it(self):
        self.use_model("--rx-mode", "legacy")
        self.add_flow("--all", "--stride", "512")
        whole, cut = (self.tcpdump("-c2", snap, "udp[4000] = 7") for snap in ("-s0", "-s96"))
        frames = [udp(bytes([fill]) * 5000)[0] for fill in (7, 8, 7)]
        self.inject(pcap(frames))
        self.assertEqual(contents(whole.wait().out()), frames[::2])
        self.assertEqual([record[1:] for record in records(cut.wait().out())],
                         [(5042, frames[0][:96])] * 2)

    def test_times_come_in_either_precision_and_a_file_ends_the_capture(self):
        capture = pcap(numbered(300), start=1_700_000_000_999_999_000)
        (self.dir / "in.pcap").write_bytes(capture)
        self.nicctl("add-interface", self.dir / "in.pcap", "--wait-readers", "2")
        self.add_flow("--all")
        nano, micro = self.tcpdump("--nano"), self.tcpdump()
        self.assertEqual(nano.wait().out(), capture)
        self.assertEqual([time for time, _, _ in records(micro.wait().out())],
                         [time // 1000 * 1000 for time, _, _ in records(capture)])

    def test_loss_is_in_the_drop_count_or_the_log(self):
        self.add_flow("--udp", "5000", "--buffer", "1M")
        tcpdump = self.tcpdump()
        tcpdump.process.send_signal(signal.SIGSTOP)
        self.send(numbered(2000, 1400))
        tcpdump.process.send_signal(signal.SIGCONT)
        self.await_no_lag()
        self.stop_daemon()
        self.start_daemon()
        got = len(contents(tcpdump.says("nicd restarted").interrupt().out()))
        self.assertLess(got, 2000)
        tcpdump.says(f"2000 packets received by filter\n{2000 - got} packets dropped by kernel")

    def test_workers_on_their_own_queues_share_the_packets_exactly(self):
        self.add_flow("--udp", "5000", "--queues", "2")
        workers = [self.tcpdump(device=f"nicd:f@{queue}") for queue in (0, 1)]
        frames = [udp(b"x", src_port=port)[0] for port in range(1, 101)]
        self.send(frames)
        wait_until(lambda: sum(len(each.out()) for each in workers) == len(pcap(frames)) + 24)
        first, second = (contents(each.interrupt().out()) for each in workers)
        self.assertTrue(first and second)
        self.assertCountEqual(first + second, frames)

    def test_a_device_name_can_subscribe(self):
        self.add_flow("--on-demand", "--dst", "239.1.0.0/16")
        self.tcpdump().says("flow f is on demand")
        tcpdump = self.tcpdump("-c3", device="nicd:f=239.1.2.3:5000")
        self.send(frames := numbered(3, dst="239.1.2.3"))
        self.assertEqual(contents(tcpdump.wait().out()), frames)

    def test_a_polling_reader_wakes_for_each_packet_and_only_then(self):
        self.nicctl("add-interface", "near", "--allow-send-user", "nobody")
        self.add_flow("--udp", "5000")
        reader = self.launch("python3", "-c", POLLING_READER).says("ready")
        self.wire.bind(("far", 0x88b5))
        self.send(frames := numbered(700))
        self.assertEqual(reader.wait().out(), b"".join(frames))
        self.assertEqual(self.wire.recv(100, socket.MSG_DONTWAIT)[14:], b"x" * 50)

    def test_a_polling_reader_hears_of_a_files_end_and_a_forked_one_reads_on(self):
        opening = POLLING_READER.split("assert read")[0]
        self.add_flow("--udp", "5000")
        child = self.launch("python3", "-c", opening + """
import os
lib.pcap_get_selectable_fd(handle)
print("ready", flush=True)
input()
assert read() == 1
if os.fork(): os._exit(0)
while read() != 1: print("child", flush=True)
print(c.string_at(data, 50)[42:].hex(), flush=True)
""", stdin=subprocess.PIPE).says("ready")
        self.send(numbered(5))
        os.write(child.process.stdin.fileno(), b"\n")
        wait_until(lambda: b"child" in child.out())
        self.send(udp(b"\xab" * 8))
        wait_until(lambda: b"ab" * 8 in child.out())

        self.nicctl("remove-flow", "f")
        (self.dir / "in.pcap").write_bytes(pcap(numbered(5)))
        self.nicctl("add-interface", self.dir / "in.pcap")
        self.add_flow("--all", "--interface", "in")
        self.launch("python3", "-c", opening + """
fd, ignore = lib.pcap_get_selectable_fd(handle), c.CFUNCTYPE(None)(int)
while select.select([fd], [], []) and lib.pcap_dispatch(handle, -1, ignore, None) >= 0: pass
""").wait()

    def test_only_readable_flows_are_listed_and_a_refusal_names_the_flow(self):
        self.add_flow("--udp", "5000")
        self.nicctl("add-flow", "--name", "secret", "--udp", "1")
        plain = self.as_nobody("tcpdump", "-D").wait().out()
        listed = self.launch("tcpdump", "-D").wait().out()
        self.assertRegex(listed.removeprefix(plain), rb"^\d+\.nicd:f \(nicd flow on near\).*\n$")
        for device, words in {"secret": "no permission to read flow secret", "f@x": "@QUEUE",
                              "typo": "unknown flow 'typo'", "f@3": "f has no queue 3"}.items():
            self.launch("tcpdump", "-i", "nicd:" + device).wait(1).says(words)
        tcpdump = self.tcpdump()
        self.nicctl("remove-flow", "f")
        tcpdump.wait(1).says("flow f has ended")

    def test_files_and_other_devices_pass_through(self):
        self.add_flow("--udp", "1")
        (self.dir / "in.pcap").write_bytes(pcap(frames := numbered(5)))
        self.assertEqual(contents(self.launch("tcpdump", "-r", "in.pcap", "-w-").wait().out()),
                         frames)
        self.launch("tcpdump", "-i", "near").wait(1).says("permission")

    def test_tshark_reads_through_the_launcher_and_through_the_extcap(self):
        self.add_flow("--udp", "5000-5001")
        arguments = ["-i", "nicd:f", "-f", "udp port 5000", "-c300", "-F", "pcap", "-w-",
                     "--log-level", "info"]  # Wireshark 4.4 says "Capture started" only then.
        frames = numbered(300)
        for extcap in False, True:
            if extcap:
                for place in ".config", ".local/lib":  # Wireshark 4.0's, and that of later ones.
                    (folder := self.dir / place / "wireshark/extcap").mkdir(parents=True)
                    (folder / "nicd").symlink_to(self.dir / "bin/nicctl")
                self.as_nobody("tshark", "-D").wait().says("nicd:f (nicd flow f on near)")
            tshark = (self.as_nobody if extcap else self.launch)("tshark", *arguments)
            tshark.says("Capture started" if not extcap else "Capturing on")
            self.await_readers()
            self.send(numbered(5, port=5001) + frames)
            (self.dir / "out").write_bytes(tshark.wait().out())
            got = self.as_nobody("tcpdump", "-r", "out", "-w-").wait().out()
            self.assertEqual(contents(got), frames)
            self.assertNotIn("rror", tshark.err())
            self.await_readers(0)

    def test_the_launcher_refuses_what_it_cannot_preload_into(self):
        shutil.copy("/usr/bin/true", self.dir / "setuid")
        os.chmod(self.dir / "setuid", 0o4755)
        shutil.copy("/usr/bin/true", self.dir / "capable")
        sh(f"setcap cap_net_raw+ep {self.dir}/capable")
        (self.dir / "script").write_text("#!/usr/sbin/ldconfig\n")
        os.chmod(self.dir / "script", 0o755)
        for program, words in {"./setuid": "is set-user-id", "./capable": "file capabilities",
                               "ldconfig": "statically linked", "./script": "statically linked",
                               "absent": "no program absent"}.items():
            self.launch(program).wait(1).says(words)

    def test_the_launcher_passes_on_the_arguments_and_the_status(self):
        words = ["[ff15::1,2]", "", "--", "--json", "send", "-v", "++", "a b"]
        self.assertEqual(self.launch("printf", "%s|", *words).wait().out().decode(),
                         "|".join(words) + "|")
        self.as_nobody("nicctl", "run", "sh", "-c", "exit 7").wait(7).says("no flow that you may")


main()
