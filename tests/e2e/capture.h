// What the tests of nicctl capture share.
#pragma once

#include <pcap/pcap.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <memory>

#include "tests/e2e/fixture.h"

namespace nicd::test {

inline std::vector<Frame> ReadFrames(const Args& paths) {
  std::vector<Frame> frames;
  for (const std::string& path : paths) {
    char error[PCAP_ERRBUF_SIZE];
    const std::unique_ptr<pcap_t, void (*)(pcap_t*)> file(pcap_open_offline(path.c_str(), error),
                                                          pcap_close);
    if (!file) throw std::runtime_error(error);
    pcap_pkthdr* header;
    const u_char* data;
    int result;
    while ((result = pcap_next_ex(file.get(), &header, &data)) == 1) {
      frames.emplace_back(data, data + header->caplen);
    }
    EXPECT_EQ(result, PCAP_ERROR_BREAK) << pcap_geterr(file.get());
  }
  return frames;
}

class Capture : public EndToEnd {
 protected:
  // In `script`, `capture` is the command with its flow, and the directory is out_.
  Process& Start(const std::string& script, const Args& launcher = {}) {
    const std::string prelude = "cd \"$1\"; capture=\"$0 capture udp-12345\"; ";
    Process& shell =
        shell_.emplace(Join(launcher, {"bash", "-o", "pipefail", "-c", prelude + script,
                                       Runfile("tools/nicctl/nicctl"), out_.path()}),
                       nicd_.Client());
    EXPECT_TRUE(WaitUntil([&] { return Contains(shell.err(), "listening on"); })) << shell.err();
    return shell;
  }

  Outcome Record(const std::string& script, const std::vector<Frame>& frames,
                 const Args& launcher = {}) {
    Process& shell = Start(script, launcher);
    Offer(frames);
    return shell.Wait();
  }

  Args Files() const {
    Args paths;
    for (const auto& file : std::filesystem::directory_iterator(out_.path())) {
      paths.push_back(file.path());
    }
    std::ranges::sort(paths);
    return paths;
  }

  TempDir out_;
  std::optional<Process> shell_;
};

}  // namespace nicd::test
