// What the tests of the control plane share: a daemon with a file, on the model or on a veth pair.
#pragma once

#include <csignal>
#include <fstream>
#include <list>
#include <nicd/send.hpp>

#include "tests/e2e/fixture.h"
#include "tests/support/network.h"

namespace nicd::test {

inline void Put(const std::string& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

inline std::string FileFlow(const std::string& name, const std::string& ports,
                            const std::string& more = "buffer = '1M'\n") {
  return "[[flow]]\n" + (name.empty() ? "" : "name = '" + name + "'\n") + "udp = " + ports + "\n" +
         more;
}

class Controlled : public testing::Test {
 protected:
  void SetUp() override { nicd_.emplace(); }

  Daemon& nicd() { return nicd_.value(); }
  std::string path() { return nicd().dir() / "nicd.toml"; }

  void Crash() {
    nicd().Kill();
    nicd().Start();
  }
  void StartWith(const std::string& text) {
    Put(path(), text);
    nicd().options().flags = {"--config", path()};
    Crash();
  }

  // By the signal, which is all that an older daemon has.
  void Hangup(const std::string& text, const std::string& logged = "reloaded the") {
    const size_t seen = nicd().process().err().size();
    Put(path(), text);
    nicd().process().Signal(SIGHUP);
    ASSERT_TRUE(WaitUntil([&] { return Contains(nicd().process().err().substr(seen), logged); }));
  }
  Outcome Reload(const std::string& text, const Args& flags = {}) {
    Put(path(), text);
    return nicd().Nicctl(Join({"reload"}, flags));
  }

  // Throws unless it succeeds.
  std::string Do(const Args& arguments) {
    const Outcome outcome = nicd().Nicctl(arguments);
    if (outcome.status != 0) throw std::runtime_error(arguments[0] + " failed: " + outcome.err);
    return outcome.out;
  }
  v1::Flow Flow(const std::string& name) {
    return nicd().Call<v1::ListFlowsResponse>({"list-flows", name}).flows(0);
  }
  // Without what depends on the readers.
  std::string Listing() {
    auto list = nicd().Call<v1::ListFlowsResponse>({"list-flows"});
    for (v1::Flow& flow : *list.mutable_flows()) flow.clear_attached_readers();
    return list.DebugString();
  }
  int FlowsUp() {
    const auto list = nicd().Call<v1::ListFlowsResponse>({"list-flows"});
    return std::ranges::count(list.flows(), "up", &v1::Flow::state);
  }

  Reader& Read(const std::string& flow, std::optional<User> user = {}) {
    return readers_.emplace_back(nicd().Client(std::move(user)), flow);
  }

  // The reader gets the next frames to that port, and has had so many RESETs and no gap.
  testing::AssertionResult Gets(Reader& reader, uint16_t port, uint64_t resets = 0) {
    if (!WaitUntil([&] { return reader.tally().resets >= resets || !reader.process().Running(); }))
      return testing::AssertionFailure() << "no RESET came";
    if (!reader.process().Running()) return testing::AssertionFailure() << "the reader has ended";
    const uint64_t before = reader.tally().accounted;
    Offer(Stream(before, 5, {.dst_port = port}));
    if (auto result = reader.Receives(before + 5); !result) return result;
    for (const auto& gaps : reader.tally().gaps) {
      if (gaps != 0) return testing::AssertionFailure() << "it has had a gap";
    }
    return testing::AssertionResult(reader.tally().resets == resets)
           << reader.tally().resets << " RESETs";
  }

  void Offer(const std::vector<Frame>& frames) {
    if (!network_) return void(nicd().model().ReceiveLossless(frames));
    for (const Frame& frame : frames) network_->Send(frame);
  }

  client::Sender OpenSender(const std::string& interface, uint32_t flags = 0) {
    const std::string run_dir = nicd().run_dir();
    return client::Sender(interface, {.run_dir = run_dir.c_str(), .flags = flags});
  }

  std::optional<Network> network_;
  std::optional<Daemon> nicd_;
  std::list<Reader> readers_;
};

class OnVeth : public Controlled {
 protected:
  void SetUp() override {
    if (geteuid() != 0 || !Network::Available())
      GTEST_SKIP() << "needs root: a network namespace and an XDP program";
    network_.emplace();
    nicd_.emplace(DaemonOptions{.model = false});
  }

  static std::string Near(const std::string& more = "") {
    return "[[interface]]\ndevice = 'near'\n" + more;
  }
};

}  // namespace nicd::test
