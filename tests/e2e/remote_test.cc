// The control API over mutual TLS, and its stream of statistics.
#include <grpcpp/create_channel.h>

#include <fstream>
#include <list>
#include <map>

#include "proto/nicd.grpc.pb.h"
#include "tests/e2e/listening.h"
#include "tests/support/daemon.h"

namespace nicd::test {
namespace {

using Stub = std::unique_ptr<v1::Control::Stub>;

struct Watch {
  Watch(const Stub& stub, uint32_t interval_ms, const std::string& flow = "") {
    v1::WatchStatsRequest request;
    request.set_interval_ms(interval_ms);
    request.set_flow(flow);
    context.set_deadline(std::chrono::system_clock::now() + kPatience);
    stream = stub->WatchStats(&context, request);
  }
  ~Watch() { context.TryCancel(); }
  bool Next() { return stream->Read(&stats); }
  grpc::StatusCode End() {
    while (Next()) {
    }
    return stream->Finish().error_code();
  }

  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReader<v1::Stats>> stream;
  v1::Stats stats;
};

class Remote : public testing::Test {
 protected:
  Remote() {
    Certify("ca");
    Certify("other-ca");
    Certify("server", "ca");
    Certify("client", "ca");
    Certify("stranger", "other-ca");
    nicd_.emplace(DaemonOptions{.flags = Flags()});
  }

  std::string Cert(const std::string& name) const { return dir_ / (name + ".pem"); }
  std::string Key(const std::string& name) const { return dir_ / (name + ".key"); }

  void Certify(const std::string& name, const std::string& issuer = "") {
    Args command = {"openssl",
                    "req",
                    "-x509",
                    "-newkey",
                    "ec",
                    "-pkeyopt",
                    "ec_paramgen_curve:P-256",
                    "-noenc",
                    "-subj",
                    "/CN=" + name,
                    "-keyout",
                    Key(name),
                    "-out",
                    Cert(name)};
    if (!issuer.empty()) {
      command =
          Join(command, {"-CA", Cert(issuer), "-CAkey", Key(issuer), "-addext",
                         "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"});
    }
    const Outcome outcome = RunProgram(command);
    ASSERT_EQ(outcome.status, 0) << outcome;
  }

  // With one flag's value replaced, or left out if that is empty.
  Args Flags(const std::string& flag = "", const std::string& value = "") const {
    std::map<std::string, std::string> values = {{"--remote-listen", address_},
                                                 {"--tls-cert", Cert("server")},
                                                 {"--tls-key", Key("server")},
                                                 {"--tls-client-ca", Cert("ca")}};
    values[flag] = value;
    Args flags;
    for (const auto& [name, text] : values) {
      if (!text.empty()) flags = Join(flags, {name, text});
    }
    return flags;
  }

  Outcome RunAnother(const Args& flags) {
    return RunProgram(Join({Runfile("daemon/nicd"), "--run-dir", dir_ / "run"}, flags));
  }

  Stub As(const std::string& name) const {
    const grpc::SslCredentialsOptions tls = {ReadFile(Cert("ca")), ReadFile(Key(name)),
                                             ReadFile(Cert(name))};
    return Connect(address_, grpc::SslCredentials(tls));
  }
  Stub Local() const { return Connect("unix:" + nicd_->run_dir() + "/control.sock"); }
  static Stub Connect(const std::string& target,
                      const std::shared_ptr<grpc::ChannelCredentials>& credentials =
                          grpc::InsecureChannelCredentials()) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return v1::Control::NewStub(grpc::CreateCustomChannel(target, credentials, arguments));
  }

  static grpc::StatusCode AddFlow(const Stub& stub) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kPatience);
    v1::AddFlowRequest request;
    request.mutable_spec()->set_name("all");
    request.mutable_spec()->set_buffer_bytes(1 << 20);
    request.mutable_spec()->add_rules()->set_all(true);
    v1::Flow flow;
    return stub->AddFlow(&context, request, &flow).error_code();
  }

  TempDir dir_;
  const std::string address_ = FreeAddress();
  std::optional<Daemon> nicd_;
};

TEST_F(Remote, NothingListensOnTheNetworkByDefault) {
  EXPECT_TRUE(HasTcpSocket(nicd_->process().pid()));
  EXPECT_FALSE(HasTcpSocket(Daemon().process().pid()));
}

TEST_F(Remote, OnlyTheAuthoritysClientsAreServed) {
  EXPECT_EQ(AddFlow(Connect(address_)), grpc::UNAVAILABLE);
  EXPECT_EQ(AddFlow(As("no-certificate")), grpc::UNAVAILABLE);
  EXPECT_EQ(AddFlow(As("stranger")), grpc::UNAVAILABLE);
  EXPECT_EQ(nicd_->Stats().flows_size(), 0);
  EXPECT_EQ(AddFlow(As("client")), grpc::OK);
  EXPECT_EQ(nicd_->Stats().flows_size(), 1);
}

TEST_F(Remote, BadSettingsAreRefusedAtTheStartAndByCheck) {
  const Args check = {"--check", "--config", dir_ / "nicd.toml"};
  std::ofstream(check.back()) << "log_level = 'info'\n";
  EXPECT_EQ(RunAnother(Join(check, Flags())).status, 0);
  for (const Args& mode : {Args{}, check}) {
    const auto with = [&](const std::string& flag, const std::string& value) {
      return RunAnother(Join(mode, Flags(flag, value)));
    };
    for (const char* flag : {"--tls-cert", "--tls-key", "--tls-client-ca"}) {
      EXPECT_TRUE(FailsWith(with(flag, ""), {flag, "mutual TLS"}));
      EXPECT_TRUE(FailsWith(with(flag, dir_ / "absent"), {flag, "No such file"}));
      EXPECT_TRUE(FailsWith(with(flag, check.back()), {flag, "PEM"}));
    }
    EXPECT_TRUE(FailsWith(with("--tls-key", Key("client")), {"is not the key of"}));
    for (const char* address : {"9466", "127.0.0.1", "127.0.0.1:65536", "::1:9466"})
      EXPECT_TRUE(FailsWith(with("--remote-listen", address), {"an IP address and a port"}));
  }
  EXPECT_TRUE(FailsWith(RunAnother(Flags()), {"cannot listen on " + address_}));
}

TEST_F(Remote, AWatchFollowsChangesUntilItsFlowGoes) {
  const Stub stub = As("client");
  Watch all(stub, 10);
  ASSERT_TRUE(all.Next());
  EXPECT_EQ(all.stats.flows_size(), 0);
  ASSERT_EQ(AddFlow(stub), grpc::OK);
  while (all.stats.flows().empty()) ASSERT_TRUE(all.Next());

  Watch one(stub, 10, "all");
  ASSERT_TRUE(one.Next());
  nicd_->RemoveFlow("all");
  EXPECT_EQ(one.End(), grpc::NOT_FOUND);
  EXPECT_EQ(Watch(stub, 9).End(), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(Watch(stub, 3'600'001).End(), grpc::INVALID_ARGUMENT);
}

TEST_F(Remote, WatchesAreBoundedAndEndOnCancelAndAtShutdown) {
  constexpr uint32_t kHour = 3'600'000;
  const Stub stub = As("client");
  std::list<Watch> watches;
  for (int i = 0; i < 32; ++i) ASSERT_TRUE(watches.emplace_back(stub, kHour).Next());
  EXPECT_EQ(Watch(stub, kHour).End(), grpc::RESOURCE_EXHAUSTED);
  EXPECT_TRUE(watches.emplace_back(Local(), kHour).Next());
  watches.pop_front();
  EXPECT_TRUE(WaitUntil([&] { return Watch(stub, kHour).Next(); }));
  nicd_.reset();
  for (Watch& watch : watches) EXPECT_EQ(watch.End(), grpc::UNAVAILABLE);
}

}  // namespace
}  // namespace nicd::test
