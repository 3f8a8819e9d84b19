// Runs the launcher, in a scratch directory that is also its TMPDIR.
#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <functional>
#include <string>

#include "tools/nicsim/remote.h"

namespace nicsim {

class LauncherFixture : public testing::Test {
 protected:
  LauncherFixture();
  ~LauncherFixture() override;

  // `arguments` are shell words, run in the scratch directory. $ECHO is tests/echo.cc.
  void Start(const std::string& arguments);
  void Tell(const std::string& input) const;
  int Finish();  // Closes its input. Returns its exit status, or 128 plus the signal.

  // Runs another launcher to its end, and returns its exit status.
  int Run(const std::string& arguments) const;

  std::string Path(const std::string& name) const { return directory_ + "/" + name; }
  std::string Output() const;  // Of all launchers so far.
  bool Said(const std::string& text) const { return Output().find(text) != std::string::npos; }

  // Moves the test to a new network namespace with the silent veth pair "card" and "peer".
  static bool MakeCable();

  static bool Eventually(const std::function<bool()>& condition);
  static std::vector<Frame> AwaitSent(Remote& model, size_t count);

  pid_t pid_ = -1;

 private:
  std::string Command(const std::string& arguments) const;

  std::string directory_;
  int input_ = -1;
};

}  // namespace nicsim
