// Whole command lines, against a server that records each request.
#include "tools/nicctl/flags.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>
#include <sys/fsuid.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "proto/nicd.grpc.pb.h"
#include "tests/support/one_line.h"

namespace nicd::ctl {
namespace {

class FakeDaemon : public v1::Control::Service {
 public:
  std::string request;
  grpc::Status answer;
  v1::ListFlowsResponse flows;

 private:
  using Context = grpc::ServerContext;

  grpc::Status Record(const google::protobuf::Message* message) {
    request = test::OneLine(*message);
    return answer;
  }
  grpc::Status AddInterface(Context*, const v1::AddInterfaceRequest* r, v1::Interface*) override {
    return Record(r);
  }
  grpc::Status RemoveInterface(Context*, const v1::RemoveInterfaceRequest* r,
                               v1::RemoveInterfaceResponse*) override {
    return Record(r);
  }
  grpc::Status AddFlow(Context*, const v1::AddFlowRequest* r, v1::Flow*) override {
    return Record(r);
  }
  grpc::Status ListFlows(Context*, const v1::ListFlowsRequest* r,
                         v1::ListFlowsResponse* reply) override {
    *reply = flows;
    return Record(r);
  }
  grpc::Status AddRules(Context*, const v1::AddRulesRequest* r, v1::AddRulesResponse*) override {
    return Record(r);
  }
  grpc::Status RemoveRules(Context*, const v1::RemoveRulesRequest* r,
                           v1::RemoveRulesResponse*) override {
    return Record(r);
  }
};

class FlagsTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(run_dir_.data()), nullptr);
    setenv("NICD_RUN_DIR", run_dir_.c_str(), 1);
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("unix:" + Socket(), grpc::InsecureServerCredentials())
                  .RegisterService(&daemon_)
                  .BuildAndStart();
  }
  void TearDown() override {
    server_.reset();
    std::filesystem::remove_all(run_dir_);
  }

  std::string Socket() const { return run_dir_ + "/control.sock"; }

  // Splits at single spaces, so that two make an empty argument.
  absl::Status Nicctl(const std::string& line) {
    const std::vector<std::string> words = absl::StrSplit("nicctl " + line, ' ');
    std::vector<const char*> argv;
    for (const std::string& word : words) argv.push_back(word.c_str());
    testing::internal::CaptureStdout();
    absl::Status status = ctl::Run(static_cast<int>(argv.size()), argv.data());
    output_ = testing::internal::GetCapturedStdout();
    return status;
  }

  std::string RequestOf(const std::string& line) {
    EXPECT_EQ(Nicctl(line), absl::OkStatus());
    return daemon_.request;
  }

  testing::AssertionResult Fails(const std::string& line, const std::string& words) {
    const absl::Status status = Nicctl(line);
    if (absl::StrContains(status.message(), words) && output_.empty()) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << status << "; printed: " << output_;
  }

  std::string run_dir_ = "/tmp/nicctl-XXXXXX";  // Bazel's own directory is too long for a socket.
  FakeDaemon daemon_;
  std::unique_ptr<grpc::Server> server_;
  std::string output_;
};

TEST_F(FlagsTest, NamesTheFirstUnknownWordAndWhatItResembles) {
  EXPECT_TRUE(Fails("add-flow --upd 5", "unknown option '--upd' (did you mean --udp?); see"));
  EXPECT_TRUE(Fails("add-flow --nmae=a --all", "unknown option '--nmae' (did you mean --name?)"));
  EXPECT_TRUE(Fails("--jsno list-flows", "unknown option '--jsno' (did you mean --json?)"));
  EXPECT_TRUE(Fails("add-flwo --udp 5", "unknown command 'add-flwo' (did you mean add-flow?)"));
  EXPECT_TRUE(Fails("add-flow --telescope", "unknown option '--telescope'; see"));
  EXPECT_TRUE(Fails("add-flow --udp 1 2 3", "unexpected argument '2'; see"));
  EXPECT_TRUE(Fails("add-flow --all \x1b[2J", "unexpected argument '\\"));
}

TEST_F(FlagsTest, EveryFlagReachesTheDaemon) {
  EXPECT_EQ(RequestOf("add-interface mlx5_0 --name a --rx-mode verbs --port 2"),
            R"(spec { device: "mlx5_0" name: "a" rx_mode: "verbs" port: 2 })");
  EXPECT_EQ(RequestOf("add-interface --allow-send-user u,7 --allow-send-group g eth0"),
            R"(spec { device: "eth0" allow_send_users: "u" allow_send_users: "7" )"
            R"(allow_send_groups: "g" })");
  EXPECT_EQ(RequestOf("add-flow --all --dmabuf --split 42"),
            "spec { rules { all: true } dmabuf: true split_bytes: 42 }");
  EXPECT_EQ(RequestOf("remove-interface --force a"), R"(name: "a" force: true)");
  EXPECT_EQ(RequestOf("add-flow --all --name f --interface a --queues 010 --buffer 1g --compress "
                      "--mirror --allow-user u,v --allow-user 7 --allow-group g --readers 3 "
                      "--hash-addresses --stride 2k"),
            R"(spec { name: "f" interface: "a" rules { all: true } queues: 10 )"
            R"(buffer_bytes: 1073741824 compress: true mirror: true allow_users: "u" )"
            R"(allow_users: "v" allow_users: "7" allow_groups: "g" readers: 3 )"
            R"(hash_addresses: true stride_bytes: 2048 })");
  EXPECT_EQ(RequestOf("add-flow --all --promiscuous --hash one-way --hash-inner --queue 0"),
            R"(spec { rules { all: true queue: 0 } promiscuous: true hash: "one-way" )"
            R"(hash_inner: true })");
  const std::string rest =
      R"(src_ports { first: 2 last: 2 } dst: "::d" src: "::5" vlan: 3 )"
      R"(dst_mac: "00:00:00:00:00:0d" src_mac: "00:00:00:00:00:05" ethertype: 4 no_join: true })";
  EXPECT_EQ(RequestOf("add-rule --udp any --tcp 1 --src-port 2 --dst ::d --src ::5 --vlan 3 "
                      "--dst-mac 0:0:0:0:0:d --src-mac 0:0:0:0:0:5 --no-join --ethertype 4 f"),
            R"(flow: "f" rules { protocol: "udp" )" + rest +
                R"( rules { protocol: "tcp" dst_ports { first: 1 last: 1 } )" + rest);
  EXPECT_EQ(RequestOf("remove-rule f 1,2 3"), R"(flow: "f" ids: 1 ids: 2 ids: 3)");
}

TEST_F(FlagsTest, ANameGivenTwiceIsSentOnce) {
  EXPECT_EQ(RequestOf("add-flow --all --allow-user u,v --allow-user u"),
            R"(spec { rules { all: true } allow_users: "u" allow_users: "v" })");
}

TEST_F(FlagsTest, AFlowMayBeNamedLikeACommand) {
  EXPECT_EQ(RequestOf("list-flows stats"), R"(name: "stats")");
  EXPECT_EQ(RequestOf("remove-rule capture 1"), R"(flow: "capture" ids: 1)");
}

TEST_F(FlagsTest, GlobalFlagsGoOnEitherSideOfTheCommand) {
  setenv("NICD_RUN_DIR", (run_dir_ + "/elsewhere").c_str(), 1);
  for (const std::string& line : {"--json list-flows --run-dir " + run_dir_,
                                  "--run-dir " + run_dir_ + " list-flows --json"}) {
    EXPECT_EQ(Nicctl(line), absl::OkStatus());
    EXPECT_EQ(output_, "{\"flows\":[]}\n");
  }
}

TEST_F(FlagsTest, BadArgumentsNeverReachTheDaemon) {
  EXPECT_TRUE(Fails("add-flow --udp 70000", "port 70000 is out of range"));
  EXPECT_TRUE(Fails("add-flow --udp -1", "\"-1\" is not a valid port"));
  EXPECT_TRUE(Fails("add-flow --all --queues 0", "queue count 0 is out of range"));
  EXPECT_TRUE(Fails("add-flow --all --buffer lots", "is not a size"));
  EXPECT_TRUE(Fails("add-flow --all --stride 4G", "too large"));
  EXPECT_TRUE(Fails("add-flow --name  --all", "--name: is empty"));
  EXPECT_TRUE(Fails("add-flow --dst  --udp 1", "--dst has an empty value"));
  EXPECT_TRUE(Fails("add-flow --all --name \xff", "not valid UTF-8"));
  EXPECT_TRUE(Fails("add-flow --udp 1 2", "see nicctl add-flow --help"));
  EXPECT_TRUE(Fails("set-interface a --relaxed-ordering --no-relaxed-ordering", "its opposite"));
  EXPECT_TRUE(Fails("--json", "a command is required"));
  EXPECT_EQ(daemon_.request, "");
}

TEST_F(FlagsTest, LargeRepliesAndErrorsArriveWhole) {
  const std::string name(5 << 20, 'x');
  daemon_.flows.add_flows()->set_name(name);
  EXPECT_EQ(Nicctl("list-flows --json"), absl::OkStatus());
  EXPECT_GT(output_.size(), name.size());
  daemon_.answer = {grpc::StatusCode::NOT_FOUND, name.substr(0, 20'000)};
  EXPECT_TRUE(Fails("list-flows --json", daemon_.answer.error_message()));
}

TEST_F(FlagsTest, NoPermissionAndNoDaemonAreToldApart) {
  std::filesystem::permissions(Socket(), std::filesystem::perms::none);
  const int before = setfsuid(65534);  // Root would ignore the mode. For others this does nothing.
  const testing::AssertionResult denied = Fails("stats", "permission denied on " + Socket());
  setfsuid(before);
  EXPECT_TRUE(denied);
  server_.reset();
  EXPECT_TRUE(Fails("stats", "nicd is not running"));
}

TEST_F(FlagsTest, ACaptureThatCannotAttachLeavesItsFileAlone) {
  const std::string path = run_dir_ + "/old.pcap";
  std::ofstream(path) << "precious";
  EXPECT_TRUE(Fails("capture f -w " + path, "attach.sock"));
  EXPECT_EQ(std::filesystem::file_size(path), 8u);
}

}  // namespace
}  // namespace nicd::ctl
