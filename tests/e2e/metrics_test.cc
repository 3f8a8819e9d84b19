// /metrics as Prometheus sees it, and the alerts and dashboard that rest on it.
#include <nicd/send.h>
#include <sys/prctl.h>

#include <fstream>
#include <set>

#include "tests/e2e/fixture.h"
#include "tests/e2e/listening.h"

namespace nicd::test {
namespace {

Outcome Get(const std::string& url, const Args& flags = {}) {
  return RunProgram(Join({"curl", "--silent", "--fail", "--noproxy", "*", url}, flags));
}

// Every word that begins with nicd_.
std::set<std::string> MetricNames(const std::string& text) {
  std::set<std::string> names;
  for (size_t at = 0; (at = text.find("nicd_", at)) != std::string::npos;) {
    const size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at);
    names.insert(text.substr(at, end - at));
    at = end;
  }
  return names;
}

class Metrics : public EndToEnd {
 protected:
  Metrics() : EndToEnd({.flags = {"--metrics-listen", FreeAddress()}}) {}

  std::string Address() { return nicd_.options().flags.at(1); }
  std::string Scrape() { return Get("http://" + Address() + "/metrics").out; }

  // A flow with traffic, and this process as its reader and as a sender, under an awkward name.
  void Populate() {
    const std::string interface = AddFlow().spec().interface();
    const std::string run_dir = nicd_.run_dir();
    Checked(prctl(PR_SET_NAME, "a\"} 1\\\x1b\xff"), "prctl");
    nicd_options options = {.size = sizeof options, .run_dir = run_dir.c_str(), .name = "\"} 2\\"};
    ASSERT_EQ(nicd_attach(kFlow, &options, &reader_, nullptr), NICD_OK);
    nicd_detach(reader_);
    ASSERT_TRUE(NoReaders());
    options.name = "b\"} 3\\n";
    ASSERT_EQ(nicd_attach(kFlow, &options, &reader_, nullptr), NICD_OK);
    const nicd_send_options send = {.size = sizeof send, .run_dir = run_dir.c_str()};
    ASSERT_EQ(nicd_sender_open(interface.c_str(), &send, &sender_, nullptr), NICD_OK);
    Send(25);
    ASSERT_TRUE(WaitUntil([&] { return nicd_.Queue(kFlow).readers(0).delivered_packets() == 25; }));
  }

  void TearDown() override {
    if (sender_ != nullptr) nicd_sender_close(sender_);
    if (reader_ != nullptr) nicd_detach(reader_);
  }

  nicd_reader* reader_ = nullptr;
  nicd_sender* sender_ = nullptr;
};

TEST_F(Metrics, AgreeWithStatsAndPassPromtool) {
  ASSERT_NO_FATAL_FAILURE(Populate());
  const std::string text = Scrape();
  EXPECT_TRUE(Contains(text, R"(,name="b\"} 3\\n"} 25)"));
  EXPECT_TRUE(Contains(text, R"(,place="\"} 2\\",uid=)"));
  EXPECT_TRUE(Contains(text, R"(nicd_flow_up{flow="udp-12345",interface="mlx5_0"} 1)"));
  EXPECT_TRUE(Contains(
      text, R"(nicd_queue_received_bytes_total{flow="udp-12345",interface="mlx5_0",queue="0"} )" +
                std::to_string(nicd_.Queue(kFlow).received_bytes()) + "\n"));
  EXPECT_TRUE(Contains(text, R"(process="a\\\"} 1\\\\\\x1b\\xff",name=)"));
  const std::string busy = R"(nicd_poller_busy_seconds_total{poller="0"} )";
  ASSERT_TRUE(Contains(text, busy));
  const double seconds = std::stod(text.substr(text.find(busy) + busy.size()));
  EXPECT_GT(seconds, 0);
  EXPECT_LT(seconds * 1e9, nicd_.Stats().pollers(0).busy_ns() + 1);
  EXPECT_FALSE(Contains(text, "nicd_poller_core")) << "an unpinned poller has no core";
  EXPECT_FALSE(Contains(text, "untyped")) << "a field is missing from the table of meanings";

  std::ofstream(nicd_.dir() / "scrape") << text;
  const Outcome lint =
      RunProgram({"sh", "-c", "promtool check metrics <\"$0\"", nicd_.dir() / "scrape"});
  EXPECT_EQ(lint.status, 0) << lint;
}

TEST_F(Metrics, AFlowThatCannotBeRestoredIsDownAndHasNoCounters) {
  AddFlow();
  nicd_.Stop();
  std::ofstream(nicd_.state_dir() + "/flow." + kFlow) << "damaged";
  nicd_.Start();
  const std::string text = Scrape();
  EXPECT_TRUE(Contains(text, R"(nicd_flow_up{flow="udp-12345",interface=""} 0)"));
  EXPECT_FALSE(Contains(text, "nicd_flow_received_packets_total"));
}

TEST_F(Metrics, AlertsAndDashboardNameOnlyMetricsThatExist) {
  ASSERT_NO_FATAL_FAILURE(Populate());
  const std::set<std::string> exported = MetricNames(Scrape());
  for (const char* file : {"deploy/prometheus/alerts.yml", "deploy/grafana/nicd.json"}) {
    const std::set<std::string> names = MetricNames(ReadFile(Runfile(file)));
    EXPECT_FALSE(names.empty()) << file;
    for (const std::string& name : names)
      EXPECT_TRUE(exported.contains(name)) << name << " in " << file;
  }
}

TEST_F(Metrics, PrometheusScrapesThem) {
  ASSERT_NO_FATAL_FAILURE(Populate());
  const std::string config = nicd_.dir() / "prometheus.yml";
  std::ofstream(config) << "scrape_configs: [{job_name: nicd, scrape_interval: 1s, "
                        << "static_configs: [{targets: ['" << Address() << "']}]}]\n";
  const std::string web = FreeAddress();
  const Process prometheus({"prometheus", "--config.file=" + config, "--web.listen-address=" + web,
                            "--storage.tsdb.path=" + nicd_.dir() / "tsdb"});
  const std::string query =
      "http://" + web + "/api/v1/query?query=nicd_reader_delivered_packets_total";
  EXPECT_TRUE(WaitUntil([&] { return Contains(Get(query).out, ",\"25\"]"); }, 3 * kPatience))
      << prometheus.err();
}

TEST_F(Metrics, NothingElseIsServedAndABadAddressIsRefused) {
  EXPECT_EQ(Get("http://" + Address() + "/", {"--write-out", "%{http_code}"}).out, "404");
  const auto listen = [&](const std::string& address) {
    return RunProgram(
        {Runfile("daemon/nicd"), "--run-dir", nicd_.dir() / "other", "--metrics-listen", address});
  };
  EXPECT_TRUE(FailsWith(listen(Address()), {"cannot listen on " + Address()}));
  EXPECT_TRUE(FailsWith(listen("9465"), {"--metrics-listen", "an IP address and a port"}));
}

TEST(Alerts, AreValidAndFireWhenTheyShould) {
  for (const Args& command :
       {Args{"promtool", "check", "rules", Runfile("deploy/prometheus/alerts.yml")},
        Args{"promtool", "test", "rules", Runfile("deploy/prometheus/alerts_test.yml")}}) {
    const Outcome outcome = RunProgram(command);
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

}  // namespace
}  // namespace nicd::test
