#include "tests/support/daemon.h"

#include <google/protobuf/util/json_util.h>

#include <csignal>
#include <filesystem>
#include <iostream>

namespace nicd::test {

Daemon::Daemon(DaemonOptions options) : options_(std::move(options)) { Start(); }

Daemon::~Daemon() {
  try {
    if (process_) Stop();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "stopping nicd: " << error.what();
  }
  if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    std::cerr << "nicd's log:\n" << earlier_logs_ << (process_ ? process_->err() : "");
  }
}

void Daemon::Start() {
  const std::string control = dir_ / "nicsim.sock";
  const std::string& program = options_.program;
  Args command = Join({program.empty() ? Runfile("daemon/nicd") : program, "--run-dir", run_dir(),
                       "--state-dir", state_dir()},
                      options_.flags);
  if (options_.model) {
    std::filesystem::remove(control);
    const Args launcher = {Runfile("tools/nicsim/nicsim"), "--control", control};
    command = Join(Join(launcher, options_.nicsim), Join({"--"}, command));
  }
  Process& nicd = process_.emplace(command, ProcessOptions{.environment = options_.environment});
  const auto ready = [&] { return Contains(nicd.err(), " is ready in "); };
  if (!WaitUntil([&] { return ready() || !nicd.Running(); }) || !ready()) {
    throw std::runtime_error("nicd did not start: " + nicd.err());
  }
  if (options_.model) model_.emplace(control);
}

void Daemon::Stop() {
  ASSERT_TRUE(process().Running()) << "nicd has died: " << process().Wait();
  if (model_) {
    EXPECT_EQ(model_->Violations(), Args{});
  }
  model_.reset();
  process().Signal(SIGTERM);
  const Outcome outcome = process().Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_FALSE(Contains(outcome.err, "nicsim: ")) << "the model complained";
  for (const auto& entry : std::filesystem::directory_iterator(run_dir())) {
    EXPECT_FALSE(entry.is_socket()) << entry.path() << " was left behind";
  }
  earlier_logs_ += outcome.err;
  process_.reset();
}

void Daemon::Kill() {
  model_.reset();
  process().Signal(SIGKILL);
  earlier_logs_ += process().Wait().err;
  process_.reset();
}

ProcessOptions Daemon::Client(std::optional<User> user) const {
  return {.environment = {"NICD_RUN_DIR=" + run_dir()}, .user = std::move(user)};
}

Outcome Daemon::Nicctl(const Args& arguments, std::optional<User> user) const {
  return RunProgram(Join({Runfile("tools/nicctl/nicctl")}, arguments), Client(std::move(user)));
}

void Daemon::CallInto(const Args& arguments, google::protobuf::Message& reply) const {
  const Outcome outcome = Nicctl(Join({"--json"}, arguments));
  if (outcome.status != 0) throw std::runtime_error("nicctl failed: " + outcome.err);
  const auto status = google::protobuf::util::JsonStringToMessage(outcome.out, &reply);
  if (!status.ok()) throw std::runtime_error(status.ToString() + " in " + outcome.out);
}

testing::AssertionResult Contains(const std::string& text, const std::string& part) {
  return testing::AssertionResult(text.find(part) != std::string::npos)
         << "looking for \"" << part << "\" in: " << text;
}

testing::AssertionResult FailsWith(const Outcome& outcome, const Args& parts) {
  if (outcome.status < 1 || outcome.status > 125) return testing::AssertionFailure() << outcome;
  for (const std::string& part : parts) {
    if (auto result = Contains(outcome.err, part); !result) return result;
  }
  return testing::AssertionSuccess();
}

}  // namespace nicd::test
