// Runs the user's program on each finished file, one at a time and in order, while the capture
// goes on.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"

namespace nicd::ctl {

class Finisher {
 public:
  // With more files waiting than this, the capture waits too.
  static constexpr size_t kMostWaiting = 4096;

  // Whether there is such a program to run.
  static absl::Status Check(const std::string& program);

  explicit Finisher(std::vector<std::string> command);
  ~Finisher() { Wait().IgnoreError(); }

  void Run(const std::string& path);

  // Returns when all is done, with the first failure. Each has been printed.
  absl::Status Wait();

 private:
  void Post(std::string path);
  void Serve();

  const std::vector<std::string> command_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> paths_;  // An empty one ends the thread.
  absl::Status status_;
  std::thread thread_;
};

}  // namespace nicd::ctl
