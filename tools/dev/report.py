"""Counts the test cases of Bazel runs, and judges each skip by whether this machine could run it.

A GoogleTest case skips with GTEST_SKIP() << "needs root: ...". Any other test counts as one case
unless it writes JUnit XML to $XML_OUTPUT_FILE, and skips by printing "SKIPPED: needs root: ...".
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


@dataclass(frozen=True)
class Case:
    run: str  # default, asan or tsan.
    name: str
    outcome: str  # passed, failed or skipped.
    reason: str = ""


def probe_machine() -> dict[str, bool]:
    """Maps the start of each accepted reason for a skip to whether this machine has the thing."""
    cpu = Path("/proc/cpuinfo").read_text().split()
    memory = Path("/proc/meminfo").read_text()
    # Root in a container may still lack the privileges that tests want of it.
    root = os.geteuid() == 0 and subprocess.run(
        ["unshare", "--net", "true"], stderr=subprocess.DEVNULL).returncode == 0
    return {
        "needs root": root,
        "needs an ordinary user": os.geteuid() != 0,
        "needs captures": bool(os.environ.get("NICD_CAPTURES")),
        "needs the release": bool(os.environ.get("NICD_RELEASE")),
        "needs GPU": Path("/dev/nvidiactl").exists(),
        "needs huge pages": re.search(r"HugePages_Free:\s+[1-9]", memory) is not None,
        "needs AVX2": "avx2" in cpu,
        "needs AVX-512": "avx512bw" in cpu,
        "needs two cores": len(os.sched_getaffinity(0)) >= 2,
    }


def read_xml(run: str, label: str, xml: str) -> Iterator[Case]:
    root = ElementTree.fromstring(xml)
    printed = re.search(r"^SKIPPED: (.*)", root.findtext(".//system-out", ""), re.MULTILINE)
    for case in root.iter("testcase"):
        suite = case.get("classname")
        name = f"{label} {suite}.{case.get('name')}" if suite else label
        skipped = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            yield Case(run, name, "failed")
        elif skipped is not None:
            # GoogleTest puts FILE:LINE before the reason.
            reason = re.sub(r"^\S+:\d+\n", "", skipped.get("message", ""))
            yield Case(run, name, "skipped", " ".join(reason.split()))
        elif case.get("status") == "notrun" or case.get("result") == "skipped":
            yield Case(run, name, "skipped", "disabled, or skipped with no reason")
        elif printed and not suite:
            yield Case(run, name, "skipped", printed[1])
        else:
            yield Case(run, name, "passed")


def read_events(events: Path) -> Iterator[dict[str, Any]]:
    return map(json.loads, events.read_text().splitlines() if events.exists() else [])


def read_run(events: Path, failed: bool) -> list[Case]:
    """Reads a build event file, whose name is that of its run."""
    run = events.name
    cases: list[Case] = []
    for event in read_events(events):
        if "testResult" not in event:
            continue
        label, result = event["id"]["testResult"]["label"], event["testResult"]
        found: list[Case] = []
        for output in result.get("testActionOutput", []):
            if output["name"] == "test.xml":
                path = Path(unquote(urlparse(output["uri"]).path))
                try:
                    found = list(read_xml(run, label, path.read_text(errors="replace")))
                except (OSError, ElementTree.ParseError) as error:
                    found = [Case(run, label, "failed", f"unreadable results: {error}")]
        # A sanitizer can fail a program at exit, after each of its cases has passed.
        if result.get("status") != "PASSED" and not any_failed(found):
            found.append(Case(run, label, "failed", result.get("status", "")))
        cases += found
    if failed and not any_failed(cases):
        cases.append(Case(run, "bazel", "failed", "the build failed; see above"))
    return cases


def near_time_limit(events: Path) -> Iterator[str]:
    """Describes each test that used over half of its limit, and may time out on a busy machine."""
    limits: dict[str, int] = {}
    longest: dict[str, float] = {}
    for event in read_events(events):
        if limit := event.get("completed", {}).get("testTimeoutSeconds"):
            limits[event["id"]["targetCompleted"]["label"]] = int(limit)
        if millis := event.get("testResult", {}).get("testAttemptDurationMillis"):
            label = event["id"]["testResult"]["label"]
            longest[label] = max(longest.get(label, 0), int(millis) / 1000)
    for label, seconds in longest.items():
        if label in limits and seconds > limits[label] / 2:
            yield (f"{label} ({events.name}) took {seconds:.0f} s of its {limits[label]} s: "
                   "shorten it, or raise its size")


def any_failed(cases: Sequence[Case]) -> bool:
    return any(case.outcome == "failed" for case in cases)


def judge(case: Case, machine: Mapping[str, bool], in_ci: bool) -> Case:
    """Turns a skip that has no excuse into a failure."""
    if case.outcome != "skipped":
        return case
    excuses = {**machine, "needs no sanitizer": case.run == "default"}
    has = next((has for need, has in excuses.items() if case.reason.startswith(need)), None)
    if has:
        verdict = "this machine could have run it"
    elif has is None and in_ci:
        verdict = "tools/dev/report.py does not know that reason"
    else:
        return case
    return Case(case.run, case.name, "failed", f'skipped with "{case.reason}", but {verdict}')


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machine", action="store_true", help="print what this machine has")
    parser.add_argument("--failed-run", action="append", default=[], help="Bazel said it failed")
    parser.add_argument("events", nargs="*", type=Path, help="from --build_event_json_file")
    args = parser.parse_args()
    machine = probe_machine()
    if args.machine:
        print(",".join(need.removeprefix("needs ") for need, has in machine.items() if has))
        return 0

    cases = [
        judge(case, machine, in_ci=bool(os.environ.get("CI")))
        for events in args.events
        for case in read_run(events, events.name in args.failed_run)
    ]
    for events in args.events:
        for warning in near_time_limit(events):
            print("SLOW", warning)
    for outcome in ("skipped", "failed"):
        for case in (case for case in cases if case.outcome == outcome):
            run = "" if case.run == "default" else f" ({case.run})"
            print(f"{outcome.upper()} {case.name}{run}{case.reason and ': '}{case.reason}")
    counts = Counter(case.outcome for case in cases)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
