#!/usr/bin/python3 -B
import json
import tempfile
import unittest
from pathlib import Path

from report import Case, judge, near_time_limit, read_run

GTEST = """<testsuites><testsuite>
<testcase classname="S" name="Ok" status="run" result="completed"/>
<testcase classname="S" name="Root" status="run" result="skipped">
  <skipped message="a/b_test.cc:7&#x0A;needs root: makes a veth"/></testcase>
</testsuite></testsuites>"""
SCRIPT = """<testsuites><testsuite><testcase name="a/b" status="run"/>
<system-out>starting\nSKIPPED: needs GPU\n</system-out></testsuite></testsuites>"""


def read(xml, status="PASSED", failed=False):
    with tempfile.TemporaryDirectory(prefix="with space") as directory:
        results, events = Path(directory, "test.xml"), Path(directory, "default")
        results.write_text(xml)
        events.write_text(json.dumps({
            "id": {"testResult": {"label": "//a:b"}},
            "testResult": {"status": status,
                           "testActionOutput": [{"name": "test.xml", "uri": results.as_uri()}]},
        }))
        return [(case.name, case.outcome, case.reason) for case in read_run(events, failed)]


class ReportTest(unittest.TestCase):
    def test_counts_cases_and_keeps_reasons(self):
        self.assertEqual(read(GTEST), [("//a:b S.Ok", "passed", ""),
                                       ("//a:b S.Root", "skipped", "needs root: makes a veth")])
        self.assertEqual(read(SCRIPT), [("//a:b", "skipped", "needs GPU")])

    def test_a_failure_outside_any_case_still_counts(self):
        self.assertEqual(read(GTEST, status="FAILED")[-1], ("//a:b", "failed", "FAILED"))
        self.assertEqual(read(GTEST, failed=True)[-1][:2], ("bazel", "failed"))
        self.assertEqual(read("<cut short")[0][1], "failed")

    def test_names_a_test_whose_longest_shard_uses_over_half_of_its_limit(self):
        def warnings(limit, *shards):
            lines = [{"id": {"targetCompleted": {"label": "//a:b"}},
                      "completed": {"testTimeoutSeconds": str(limit)}}]
            lines += [{"id": {"testResult": {"label": "//a:b"}},
                       "testResult": {"testAttemptDurationMillis": str(ms)}} for ms in shards]
            with tempfile.TemporaryDirectory() as directory:
                events = Path(directory, "tsan")
                events.write_text("\n".join(map(json.dumps, lines)))
                return list(near_time_limit(events))

        self.assertEqual(warnings(60, 58000, 1000),
                         ["//a:b (tsan) took 58 s of its 60 s: shorten it, or raise its size"])
        self.assertEqual(warnings(60, 29000, 29000), [])
        self.assertEqual(warnings(300, 58000), [])

    def test_a_skip_needs_an_excuse(self):
        def outcome(reason, run="default", in_ci=False):
            machine = {"needs root": True, "needs GPU": False}
            return judge(Case(run, "t", "skipped", reason), machine, in_ci).outcome

        self.assertEqual(outcome("needs root: veth"), "failed")
        self.assertEqual(outcome("needs GPU: dma-buf", in_ci=True), "skipped")
        self.assertEqual(outcome("flaky"), "skipped")
        self.assertEqual(outcome("flaky", in_ci=True), "failed")
        self.assertEqual(outcome("needs no sanitizer"), "failed")
        self.assertEqual(outcome("needs no sanitizer", run="asan", in_ci=True), "skipped")


if __name__ == "__main__":
    unittest.main()
