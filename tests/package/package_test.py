"""Tests the packages in $NICD_PACKAGES. run.sh builds them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from markdown import targets

HERE = Path(__file__).resolve().parent
PACKAGES = Path(os.environ["NICD_PACKAGES"])
# All that a host must have, and the newest symbol versions of each in RHEL 9.0.
HOST_LIBRARIES = {
    "ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libgcc_s.so.1",
    "libstdc++.so.6", "libibverbs.so.1", "libmlx5.so.1", "libarchive.so.13", "libcrypto.so.3",
    "libssl.so.3", "libelf.so.1", "libmnl.so.0", "libsystemd.so.0", "libz.so.1"}
NEWEST = {"GLIBC": "2.34", "GLIBCXX": "3.4.29", "CXXABI": "1.3.13", "GCC": "7.0.0",
          "IBVERBS": "1.14", "MLX5": "1.21", "OPENSSL": "3.0.0", "ELFUTILS": "1.7",
          "LIBMNL": "1.2", "LIBSYSTEMD": "250", "ZLIB": "1.2.9"}
RECEIVED = r"received [1-9]\d* bytes"


def run(*command, **variables):
    result = subprocess.run(command, text=True, capture_output=True, timeout=120, cwd="/",
                            env={"PATH": "/usr/bin:/usr/sbin:/bin", **variables})
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


def package(pattern):
    [path] = PACKAGES.glob(pattern)
    return path


def numbers(version):
    return [int(part) for part in version.split(".")]


def binaries(tree):
    return [path for path in tree.rglob("*") if path.is_file() and not path.is_symlink()
            and path.read_bytes().startswith(b"\x7fELF")]


def libraries_of(binary):
    return dict(re.findall(r"(\S+) => (/.*) \(0x", run("ldd", binary)))


class PackageTest(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="nicd-")))

    def unpack(self, place):
        place.mkdir(parents=True)
        run("tar", "-xf", package("nicd-*.tar.gz"), "-C", place)
        [tree] = place.iterdir()
        return tree

    def check_demo(self, *command):
        self.assertEqual(run(*command).count("verified 20000 packets"), 2)


class Tarball(PackageTest):
    def setUp(self):
        super().setUp()
        self.tree = self.unpack(self.dir / "a place")

    def with_flow(self, *command):
        return run(HERE / "with_flow.sh", self.tree, *command)

    def test_needs_only_what_rhel_9_has(self):
        found = binaries(self.tree)
        carried = {path.name for path in found}
        self.assertLessEqual({"nicd", "nicctl", "nicperf", "nicsim", "libnicsim.so", "libnicd.so.1",
                              "libnicd-streams.so.1", "libnicd-pcap.so", "libnicd-udp.so"}, carried)
        self.assertFalse(carried & HOST_LIBRARIES)
        for binary in found:
            with self.subTest(binary.name):
                headers, loaded = run("objdump", "-p", binary), libraries_of(binary)
                for name in set(re.findall(r"NEEDED +(\S+)", headers)) - HOST_LIBRARIES:
                    self.assertIn(str(self.tree), loaded.get(name, name))
                for name, needs in re.findall(r"required from (\S+):\n((?: +0x.*\n)+)", headers):
                    for need in needs.splitlines() if name in HOST_LIBRARIES else []:
                        family, _, version = need.split()[-1].rpartition("_")
                        self.assertLessEqual(numbers(version), numbers(NEWEST[family]), need)

    def test_carries_the_licence_of_each_bundled_library(self):
        licences = self.tree / "share/licenses/nicd/bundled"
        index = (licences / "INDEX").read_text()
        entries = re.findall(r"^(\S+) \(.*\)\n((?:  .*\n)+)", index, re.M)
        owners = {name: owner for owner, names in entries for name in names.split()}
        for library in (self.tree / "lib/nicd/bundled").iterdir():
            self.assertIn("copyright", (licences / owners[library.name]).read_text().lower())
        self.assertTrue((licences / "Apache-2.0").is_file())

    def test_demo(self):
        (self.dir / "link").symlink_to(self.tree / "bin/nicd-demo")
        self.check_demo("timeout", "60", self.dir / "link")

    def test_unmodified_programs_receive(self):
        run("cc", "-o", self.dir / "udp", HERE / "udp.c")
        self.assertRegex(self.with_flow("nicctl", "run", "--", self.dir / "udp"), RECEIVED)
        self.assertIn(".12345: UDP", self.with_flow(
            "nicctl", "run", "--", "tcpdump", "-nc1", "-i", "nicd:udp-12345"))

    def test_programs_build_against_it(self):
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", "nicd-streams",
                                PKG_CONFIG_PATH=f"{self.tree}/lib/pkgconfig"))
        for source in "main.c", "streams.c":
            run("cc", "-o", self.dir / "user", HERE.parent / "install/user" / source, *flags)
            run(self.dir / "user", NICD_RUN_DIR=str(self.dir))

    def test_the_readme_builds_a_receiver(self):
        commands = re.findall(r"^    (.*)", (self.tree / "README.md").read_text(), re.M)
        tree = self.unpack(self.dir / "plain")  # The shell would split pkg-config's paths.
        run("bash", "-ec", "\n".join([f"cd {tree}", *commands]))
        self.assertEqual(Path(libraries_of(tree / "a.out")["libnicd.so.1"]).resolve(),
                         tree / "lib/libnicd.so.1")

    def test_the_manual_links_only_to_what_is_there(self):
        paths = [path for page in self.tree.rglob("*.md") for _, path, _ in targets(page)]
        self.assertIn("ab_gaps.cc", [path.name for path in paths])
        self.assertEqual([path for path in paths if not path.exists()], [])

    def test_each_walkthrough_runs_from_it(self):
        for name in "detector", "feed", "ids", "telescope":
            with self.subTest(name):
                run(HERE.parent / "docs/walkthrough_test.py",
                    self.tree / f"share/doc/nicd/walkthroughs/{name}.md", self.tree)

    def test_one_command_installs_the_unit(self):
        root, install = self.dir / "root", self.tree / "bin/nicd-install-service"
        run(install, "/opt/my nicd", DESTDIR=str(root))
        unit = (root / "etc/systemd/system/nicd.service").read_text()
        commands = re.findall(r"^Exec\w+=(.*)", unit, re.M)
        self.assertEqual(list(map(shlex.split, commands)),
                         [["/opt/my nicd/bin/nicd"], ["/opt/my nicd/bin/nicctl", "reload"]])
        self.assertIn("u nicd", (root / "etc/sysusers.d/nicd.conf").read_text())
        configuration = root / "etc/nicd/nicd.toml"
        run(root / "opt/my nicd/bin/nicd", "--check", "--config", configuration)

        configuration.write_text("# Edited.\n")
        run(install, "/opt/my nicd", DESTDIR=str(root))
        self.assertEqual(configuration.read_text(), "# Edited.\n")
        with self.assertRaisesRegex(AssertionError, "the service cannot see"):
            run(install, "/home/someone/nicd", DESTDIR=str(root))
        for writable in "opt", "opt/my nicd/bin", "opt/my nicd/lib/nicd/bundled":
            (root / writable).chmod(0o777)
            with self.assertRaisesRegex(AssertionError, f"other users can change .*/{writable}:"):
                run(install, "/opt/my nicd", DESTDIR=str(root))
            (root / writable).chmod(0o755)
        (root / "usr/lib/systemd/system").mkdir(parents=True)
        (root / "usr/lib/systemd/system/nicd.service").touch()
        with self.assertRaisesRegex(AssertionError, "remove that package first"):
            run(install, DESTDIR=str(root))


class OldSystem(PackageTest):
    """A root with glibc 2.34, GCC 11's libstdc++, and no library that a host need not have."""

    def setUp(self):
        super().setUp()
        if not os.environ.get("NICD_OLD_SYSTEM"):
            self.skipTest("glibc 2.34 comes from conda-forge, which needs micromamba")
        self.unshare = ["unshare", "--mount", "--net", *["--map-root-user"] * (os.getuid() != 0)]
        if subprocess.run([*self.unshare, "true"]).returncode != 0:
            self.skipTest("a root of its own needs root, or user namespaces")
        old, self.root = Path(os.environ["NICD_OLD_SYSTEM"]), self.dir / "root"
        for name in "dev", "proc", "sys", "tmp", "usr/bin", "usr/lib64":
            (self.root / name).mkdir(parents=True)
        for name, target in {"bin": "usr/bin", "lib": "usr/lib64", "lib64": "usr/lib64",
                             "usr/bin/sh": "bash"}.items():
            (self.root / name).symlink_to(target)

        programs = [old / "bin" / name for name in "bash dirname env mktemp readlink rm sed sleep "
                    "timeout".split()]
        for program in programs:
            shutil.copy(program, self.root / "usr/bin")
        # What conda-forge's environment lacks, rdma-core above all, is this host's.
        libraries = {}
        here = re.findall(r"(\S+) \(libc6.*=> (.*)", run("ldconfig", "-p"))
        wanted = [old / "lib" / name if (old / "lib" / name).exists() else Path(path)
                  for name, path in here if name in HOST_LIBRARIES]
        for binary in sorted([*wanted, *programs], key=lambda path: old in path.parents):
            libraries |= libraries_of(binary)
        libraries |= {path.name: path for path in wanted}
        libraries |= {path.name: path for path in old.glob("*/sysroot/lib64/*.so.*")}
        for name, path in libraries.items():
            shutil.copy(path, self.root / "usr/lib64" / Path(name).name)
        shutil.copy(HERE / "with_flow.sh", self.root)
        run("cc", "-o", self.root / "udp", HERE / "udp.c")
        self.assertIn("version 2.34", run(*self.inside("/lib64/libc.so.6")))

    def inside(self, *command):
        script = ('for d in dev proc sys; do mount --rbind /$d "$0/$d"; done; '
                  'ip link set lo up; exec chroot "$0" "$@"')
        return [*self.unshare, "sh", "-ec", script, self.root, *command]

    def check_runs(self, prefix):
        self.check_demo(*self.inside(f"{prefix}/bin/nicd-demo"))
        self.assertRegex(
            run(*self.inside("/with_flow.sh", prefix, "nicctl", "run", "--", "/udp")), RECEIVED)
        run(*self.inside(f"{prefix}/bin/nicperf", "--help"))

    def test_tarball(self):
        self.check_runs("/" + str(self.unpack(self.root / "a place").relative_to(self.root)))

    def test_rpm(self):
        path = package("nicd-*.rpm")
        rpm = [*self.unshare, "rpm", "--root", self.root]
        needs = run(*rpm, "--query", "--package", "--requires", path)
        provides = run(*rpm, "--query", "--package", "--provides", path)
        needed, provided = (set(re.findall(r"^l[^(\n]*\.so[^(\n]*", text, re.M))
                            for text in (needs, provides))
        self.assertEqual(provided, {"libnicd.so.1", "libnicd-gpu.so.1", "libnicd-streams.so.1"})
        self.assertLessEqual(needed - provided, HOST_LIBRARIES)
        self.assertIn("libibverbs.so.1", needed)

        # No package owns the root's libraries, so RPM cannot see that they are there.
        run(*rpm, "--install", "--nodeps", path)
        run(*rpm, "--verify", "--nodeps", "nicd")
        self.check_runs("/usr")
        run(*rpm, "--erase", "nicd")
        self.assertEqual(list(self.root.glob("usr/**/*nicd*")), [])


class Wheel(PackageTest):
    def test_a_reader_receives(self):
        python = self.dir / "venv/bin/python"
        run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip",
            self.dir / "venv")
        run(python, "-m", "pip", "--isolated", "install", "--no-index",
            package("nicd-*-py3-none-manylinux_2_34_*.whl"))
        program = ("import nicd, nicd.streams, sys; assert nicd.__file__.startswith(sys.prefix); "
                   "print('received', len(next(iter(nicd.Reader('udp-12345'))).data), 'bytes')")
        tree = self.unpack(self.dir / "tree")
        self.assertRegex(run(HERE / "with_flow.sh", tree, python, "-c", program), RECEIVED)


class Debian(PackageTest):
    def test_an_upgrade_keeps_nicperf(self):
        nicd, nicperf = package("nicd_*.deb"), package("nicperf_*.deb")
        self.assertNotIn("bin/nicperf", run("dpkg-deb", "--contents", nicd))
        self.assertIn("nicperf", run("dpkg-deb", "--field", nicd, "Depends"))

        # As in 0.1.0, this nicd owns the files that nicperf must take over.
        old, root = self.dir / "old", self.dir / "root"
        run("dpkg-deb", "--extract", nicperf, old)
        (old / "DEBIAN").mkdir(0o755)
        (old / "DEBIAN/control").write_text(
            "Package: nicd\nVersion: 0.1.0\nArchitecture: all\nMaintainer: -\nDescription: -\n")
        run("dpkg-deb", "--build", old, self.dir / "old.deb")
        (root / "var/lib/dpkg").mkdir(parents=True)
        dpkg = ["dpkg", f"--root={root}", f"--log={self.dir}/log", "--force-not-root"]
        run(*dpkg, "--install", self.dir / "old.deb")
        run(*dpkg, "--auto-deconfigure", "--unpack", nicperf)
        run(*dpkg, "--purge", "nicd")
        run(root / "usr/bin/nicperf", "--help")


unittest.main()
