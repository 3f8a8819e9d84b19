#!/usr/bin/python3 -B
import json
import os

from frames import contents, udp
from harness import ProgramTest, main

CONFIG = """%YAML 1.1
---
pcap: [{interface: default, threads: 1, checksum-checks: no}]
outputs:
  - eve-log: {enabled: yes, filetype: regular, filename: eve.json, types: [alert]}
  - pcap-log: {enabled: yes, filename: seen.pcap, mode: normal, limit: 100mb}
"""
RULE = 'alert udp any any -> any any (msg:"found"; content:"needle"; sid:1;)\n'


class SuricataTest(ProgramTest):
    def test_two_workers_share_the_packets_and_an_alert_fires_once(self):
        root = os.environ["NICD_SURICATA"]
        os.environ["LD_LIBRARY_PATH"] = ":".join(
            f"{root}/{lib}/{os.uname().machine}-linux-gnu" for lib in ("lib", "usr/lib"))
        self.add_flow("--udp", "any", "--queues", "2", name="f")
        (self.dir / "suricata.yaml").write_text(CONFIG)
        (self.dir / "test.rules").write_text(RULE)
        suricata = self.launch(f"{root}/usr/bin/suricata", "-c", "suricata.yaml", "-l", ".",
                               "-S", "test.rules", "--runmode", "workers", "--pcap=nicd:f@0",
                               "--pcap=nicd:f@1").says("ngine started")
        frames = [udp(b"a needle" if port == 250 else b"just hay", src_port=port)[0]
                  for port in range(1, 501)]
        self.send(frames)
        queues = self.stats()["queues"]
        self.assertEqual([len(queue["readers"]) for queue in queues], [1, 1])
        self.assertTrue(all(queue["received_packets"] > 100 for queue in queues))
        self.await_no_lag()
        suricata.interrupt()
        alerts = map(json.loads, (self.dir / "eve.json").read_text().splitlines())
        self.assertEqual([alert["src_port"] for alert in alerts], [250])
        [seen] = self.dir.glob("seen.pcap*")
        self.assertCountEqual(contents(seen.read_bytes()), frames)


main()
