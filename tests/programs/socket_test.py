#!/usr/bin/python3 -B
import re
import subprocess
from textwrap import dedent

from frames import numbered, pcap, udp
from harness import ProgramTest, main, sh, wait_until

PRELUDE = """
import ctypes, os, select, signal, struct, sys, threading, time
from socket import *
def bound(port=5000, address=""):
    one = socket(AF_INET, SOCK_DGRAM)
    one.bind((address, port))
    return one
def join(one, group): one.setsockopt(SOL_IP, IP_ADD_MEMBERSHIP, inet_aton(group) + bytes(4))
def say(*words): os.write(1, " ".join(map(str, words)).encode() + b"\\n")
"""


def payloads(frames):
    return b"".join(frame[42:] for frame in frames)


class SocketTest(ProgramTest):
    def python(self, text, *before, **options):
        return self.launch(*before, "python3", "-c", PRELUDE + dedent(text), **options)

    def expect_the_kernels_results(self, flow, *more):
        def observe(start):
            wire = self.wire.fileno()
            return [start("python3", "socket_calls.py", str(seed), "1500", str(wire), *more,
                          pass_fds=[wire]).wait().out().decode().splitlines() for seed in range(4)]

        expected = observe(self.as_nobody)
        self.add_flow(*flow)
        for theirs, ours in zip(expected, observe(self.launch)):
            for at, (their_line, our_line) in enumerate(zip(theirs, ours, strict=True)):
                self.assertEqual(our_line, their_line, "\n".join(theirs[max(at - 40, 0):at]))
        self.assertGreater(self.stats()["received_packets"], 2000)

    def test_seeded_calls_give_what_the_kernel_gives(self):
        self.expect_the_kernels_results(["--udp", "any"], "everything")

    def test_seeded_calls_give_what_the_kernel_gives_on_demand(self):
        self.expect_the_kernels_results(["--on-demand", "--udp", "5000-5009"])

    def test_other_sockets_stay_the_kernels_and_the_verbose_switch_says_why(self):
        self.add_flow("--udp", "5000")
        self.nicctl("add-flow", "--udp", "5002")
        program = self.python("""
            ours, other, forbidden = bound(), bound(5001), bound(5002)
            ours.sendto(b"local", ("127.0.0.1", 5000))
            say(ours.recv(99), "ready")
            say(other.recv(99), ours.recv(99))
            """).says("b'local' ready")
        self.wire.send(udp(b"kernel", port=5001)[0])
        self.send(udp(b"nicd"))
        program.wait().says("b'kernel' b'nicd'").says("0.0.0.0:5000: taken from flow f")
        program.says("0.0.0.0:5002: left to the kernel: no flow that this user may read")

    def test_loss_shows_in_the_overflow_count(self):
        self.add_flow("--udp", "5000", "--buffer", "1M")
        program = self.python("""
            one = bound()
            one.setsockopt(SOL_SOCKET, 40, 1)  # SO_RXQ_OVFL
            say("ready")
            sys.stdin.read()
            count, data = 0, b""
            while not data.startswith(b"0001999"):
                data, controls, _, _ = one.recvmsg(2000, 64)
                count += 1
                lost = struct.unpack("I", controls[0][2])[0] if controls else 0
                assert int(data[:7]) + 1 == count + lost
            assert lost
            """, stdin=subprocess.PIPE).says("ready")
        frames = numbered(2000, 1400)
        self.send(frames[:-1])
        program.process.stdin.close()
        self.await_no_lag()
        self.send(frames[-1:])
        program.wait()

    def test_time_outs_signals_and_shutdown_end_a_wait_as_in_the_kernel(self):
        self.add_flow("--udp", "5000")
        for start in self.as_nobody, self.launch:
            start("python3", "-c", PRELUDE + dedent("""
                libc, one = ctypes.CDLL(None, use_errno=True), bound()
                def recv(): return libc.recv(one.fileno(), bytes(9), 9, 0), ctypes.get_errno()
                def limit(micros): one.setsockopt(1, SO_RCVTIMEO, struct.pack("2q", 0, micros))
                limit(20000)
                start = time.monotonic()
                assert recv() == (-1, 11) and time.monotonic() - start > 0.015
                limit(0)
                signal.signal(signal.SIGINT, signal.SIG_DFL)
                signal.signal(signal.SIGALRM, lambda *_: None)
                signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
                assert recv() == (-1, 4)
                signal.siginterrupt(signal.SIGALRM, False)
                threading.Timer(0.05, libc.shutdown, [one.fileno(), SHUT_RD]).start()
                assert recv()[0] == 0
                signal.setitimer(signal.ITIMER_REAL, 0)
                """)).wait()

    def test_threads_each_get_their_own_and_see_joins_made_while_they_wait(self):
        self.add_flow("--on-demand", "--dst", "239.1.0.0/16")
        program = self.python("""
            sockets = [socket(AF_INET, SOCK_DGRAM) for _ in range(4)]
            def read(one, wait):
                for number in range(500):
                    wait()
                    assert one.recv(7) == b"%07d" % number
                say("done")
            sockets[0].bind(("", 5000))
            sockets[1].bind(("", 5001))
            epolls = [select.epoll(), select.epoll()]
            copy = select.epoll.fromfd(os.dup(epolls[0].fileno()))
            waits = [int, lambda: select.select(sockets[1:2], [], []), copy.poll,
                     lambda: select.select([epolls[1]], [], [])]
            epolls[1].register(sockets[3], select.EPOLLIN)
            for one, wait in zip(sockets, waits):
                threading.Thread(target=read, args=(one, wait)).start()
            time.sleep(0.1)
            for index, one in enumerate(sockets):
                join(one, "239.1.2.3")
                if index > 1:
                    one.bind(("", 5000 + index))
            epolls[0].register(sockets[2], select.EPOLLIN)
            say("ready")
            """).says("ready")
        streams = [numbered(500, dst="239.1.2.3", port=port) for port in range(5000, 5004)]
        self.send([frame for frames in zip(*streams) for frame in frames])
        self.assertEqual(program.wait().out().count(b"done"), 4, program.err())

    def test_a_socket_can_join_more_groups_than_the_kernel_allows_with_no_route(self):
        sh("ip route delete 224.0.0.0/4")
        self.add_flow("--on-demand", "--dst", "239.1.0.0/16")
        program = self.python("""
            one = bound()
            for host in range(100):
                join(one, f"239.1.2.{host}")
            for fd in range(3, 100):
                if fd != one.fileno():
                    ctypes.CDLL(None).close(fd)
            say("ready")
            say(one.recv(9))
            one.close()
            sys.stdin.read()
            """, stdin=subprocess.PIPE).says("ready")
        self.assertEqual(self.stats()["total_subscriptions"], 100)
        self.send(udp(b"last", "239.1.2.99"))
        program.says("b'last'")
        wait_until(lambda: self.stats()["total_subscriptions"] == 0)

    def test_after_fork_each_datagram_is_read_once_even_if_the_parent_leaves(self):
        self.add_flow("--udp", "5000")
        program = self.python("""
            one = bound()
            say("ready")
            sys.stdin.read()
            if os.fork():
                os._exit(0)
            os.fork()
            os.fork()
            while (data := one.recv(8)) != b"end":
                os.write(1, data)
            say("ended")
            """, stdin=subprocess.PIPE).says("ready")
        frames = numbered(3000, 8)
        self.send(frames[:1000])
        program.process.stdin.close()
        self.send(frames[1000:] + udp(b"end") * 4)
        wait_until(lambda: program.out().count(b"ended") == 4, program.err)
        self.assertEqual(sorted(re.findall(rb"\d{7}", program.out())),
                         [b"%07d" % number for number in range(3000)])

    def test_a_join_after_fork_loses_nothing_to_the_other_process(self):
        self.add_flow("--dst", "239.1.2.0/24")
        program = self.python("""
            one = bound()
            join(one, "239.1.2.3")
            if os.fork() == 0:
                os._exit(one.recv(9) != b"both")
            join(one, "239.1.2.4")
            say("ready")
            say(os.wait()[1], one.recv(9))
            """).says("ready")
        self.send(udp(b"parent", "239.1.2.4") + udp(b"both", "239.1.2.3"))
        program.wait().says("0 b'parent'")

    def test_a_socket_outlives_a_restart_and_its_flow(self):
        self.add_flow("--on-demand", "--dst", "239.1.0.0/16")
        program = self.python("""
            one = bound()
            one.setsockopt(SOL_SOCKET, 40, 1)
            join(one, "239.1.2.3")
            for _ in range(2):
                say(*one.recvmsg(9, 64)[:2])
            """).says("by subscription")
        for count in 1, 2:
            if count == 1:
                wait_until(lambda: self.stats()["total_subscriptions"] == 1)
                self.stop_daemon()
                self.start_daemon()
            else:
                self.nicctl("remove-flow", "f")
                self.add_flow("--dst", "239.1.2.3")
            self.await_readers()
            wait_until(lambda: self.nicctl("list-flows")["flows"][0]["total_joins"] == 1)
            self.send(udp(b"%d" % count, "239.1.2.3"))
            program.says(f"b'{count}' [" + ("(1, 40" if count == 1 else ""))
        program.wait()

    def test_a_file_and_a_card_serve_sockets_too(self):
        frames = numbered(50, 5000, dst="198.51.100.1")
        reader = """
            one = bound()
            say("ready")
            for _ in range(50):
                sys.stdout.buffer.write(one.recv(9000))
            """
        (self.dir / "feed.pcap").write_bytes(pcap(frames))
        self.nicctl("add-interface", self.dir / "feed.pcap")
        self.add_flow("--udp", "5000")
        self.assertEqual(self.python(reader).wait().out(), b"ready\n" + payloads(frames))
        self.use_model("--rx-mode", "legacy")
        self.add_flow("--udp", "5000")
        program = self.python(reader).says("ready")
        self.inject(pcap(udp(bytes(5000), "198.51.100.1", damage=True) + frames))
        self.assertEqual(program.wait().out(), b"ready\n" + payloads(frames))

    def test_no_system_call_is_made_while_packets_wait(self):
        self.add_flow("--udp", "5000")
        readers = ("""
            one = bound()
            def read(): one.recv(9)
            """, """
            ctypes.CDLL("libpcap.so.0.8")
            lib, pointer = ctypes.CDLL(None), ctypes.byref(ctypes.c_void_p())
            lib.pcap_open_live.restype = ctypes.c_void_p
            handle = ctypes.c_void_p(lib.pcap_open_live(b"nicd:f", 0, 0, 0, bytes(256)))
            lib.pcap_get_selectable_fd(handle)
            def read(): assert lib.pcap_next_ex(handle, pointer, pointer) == 1
            """)
        for reader in readers:
            program = self.python(dedent(reader) + dedent("""
                say("ready")
                sys.stdin.read()
                os.getppid()
                for _ in range(2999):
                    read()
                os.getppid()
                """), "strace", stdin=subprocess.PIPE).says("ready\n")
            self.send(numbered(3000))
            program.process.stdin.close()
            calls = program.wait().err().split("getppid")[1].splitlines()[1:]
            self.assertLessEqual(len([call for call in calls if "clock_" not in call]), 4, calls)

    def test_socat_gets_every_byte_also_when_it_forks_for_each_datagram(self):
        self.add_flow("--udp", "5000")
        for address, dst, count in (
                ("UDP4-RECV:5000,ip-add-membership=239.1.2.3:near", "239.1.2.3", 300),
                ("UDP4-LISTEN:5000", "192.0.2.2", 300),
                ("UDP4-RECVFROM:5000,fork", "192.0.2.2", 5)):
            socat = self.launch("socat", "-u", address, "-")
            self.await_readers()
            self.send(frames := numbered(count, dst=dst))
            wait_until(lambda: len(socat.out()) >= 100 * count, socat.err)
            self.assertEqual(sorted(socat.out().split()), sorted(payloads(frames).split()))
            self.assertTrue("fork" in address or socat.out() == payloads(frames))
            socat.process.kill()
            self.await_readers(0)

    def test_iperf_loses_nothing(self):
        self.add_flow("--udp", "5001")
        for address, bind in ("192.0.2.2", []), ("239.1.2.3", ["-B", "239.1.2.3"]):
            server = self.launch("iperf", "-su", *bind).says("taken from flow f")
            self.await_readers()
            before = self.stats()["received_packets"]
            self.from_far("iperf", "-uc", address, "-b10M", "-n735000").wait()
            wait_until(lambda: b"%)" in server.out(), server.err)
            self.assertRegex(server.out(), rb" 0/ *50\d \(0%\)")
            self.assertGreaterEqual(self.stats()["received_packets"], before + 500)
            server.process.kill()
            self.await_readers(0)

    def test_sockperf_echoes_every_byte_however_it_waits(self):
        self.add_flow("--udp", "11111")
        (self.dir / "feed").write_text("U:192.0.2.2:11111\n")
        for wait in [], *(["-f", "feed", "-F", kind] for kind in ("select", "poll", "epoll")):
            server = self.launch("sockperf", "server", *wait).says("to block on socket")
            before = self.stats()["received_packets"]
            client = self.from_far("sockperf", "ping-pong", "-i", "192.0.2.2", "-t1", "-m200",
                                   "--data-integrity", "--mps=2000", "--dontwarmup").wait()
            client.says("# dropped messages = 0; # duplicated messages = 0")
            sent = int(re.search(rb"Total Run.*SentMessages=(\d+)", client.out())[1])
            self.assertGreaterEqual(self.stats()["received_packets"], before + sent)
            server.interrupt()
            self.await_readers(0)


main()
