// Files for tests. Like the rest of this folder it throws on failure, which fails the test.
#pragma once

#include <string>

namespace nicd::test {

// A directory with a path short enough for sockets, which every user can enter.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = "/tmp/nicd-XXXXXX";
};

// The absolute path of one of the test's `data`, such as "daemon/nicd".
std::string Runfile(const std::string& path);

// Empty if it cannot be read.
std::string ReadFile(const std::string& path);

// Returns a system call's result, or throws with errno if it is negative.
int Checked(long result, const std::string& call);

}  // namespace nicd::test
