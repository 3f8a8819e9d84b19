// The real nicd and nicctl, in a run directory of their own.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "proto/nicd.pb.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tools/nicsim/remote.h"

namespace nicd::test {

struct DaemonOptions {
  bool model = true;  // Under nicsim, or bare.
  Args nicsim;
  Args flags;
  Args environment;
  std::string program;  // Default: the nicd of this tree.
};

class Daemon {
 public:
  explicit Daemon(DaemonOptions options = {});  // Starts it.
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();  // Stops it, and shows its log if the test has failed.

  // Returns once it is ready. The directories outlive a restart; the model is a new one.
  void Start();

  // Sends SIGTERM, and expects status 0, no violation of the model's rules and no socket left.
  void Stop();
  void Kill();

  DaemonOptions& options() { return options_; }
  const TempDir& dir() const { return dir_; }  // For the test's files too.
  std::string run_dir() const { return dir_ / "run"; }
  std::string state_dir() const { return dir_ / "state"; }
  Process& process() { return process_.value(); }
  nicsim::Simulator& model() { return model_.value(); }

  // What a program needs in order to find this daemon.
  ProcessOptions Client(std::optional<User> user = {}) const;

  Outcome Nicctl(const Args& arguments, std::optional<User> user = {}) const;

  // Runs nicctl --json and parses its output. Throws if it fails.
  template <typename Reply>
  Reply Call(const Args& arguments) const {
    Reply reply;
    CallInto(arguments, reply);
    return reply;
  }

  v1::Flow AddFlow(const Args& flags) const { return Call<v1::Flow>(Join({"add-flow"}, flags)); }
  void RemoveFlow(const std::string& name) const {
    Call<v1::RemoveFlowResponse>({"remove-flow", name});
  }
  v1::Stats Stats() const { return Call<v1::Stats>({"stats"}); }
  v1::QueueStats Queue(const std::string& flow, int queue = 0) const {
    return Call<v1::Stats>({"stats", flow}).flows().at(0).queues().at(queue);
  }

 private:
  void CallInto(const Args& arguments, google::protobuf::Message& reply) const;

  DaemonOptions options_;
  TempDir dir_;
  std::optional<Process> process_;
  std::optional<nicsim::Remote> model_;
  std::string earlier_logs_;
};

testing::AssertionResult Contains(const std::string& text, const std::string& part);

// A status from 1 to 125, and every one of `parts` on standard error.
testing::AssertionResult FailsWith(const Outcome& outcome, const Args& parts);

}  // namespace nicd::test
