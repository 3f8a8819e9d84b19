#include "tests/support/files.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace nicd::test {

namespace fs = std::filesystem;

TempDir::TempDir() {
  Checked(mkdtemp(path_.data()) != nullptr ? chmod(path_.c_str(), 0755) : -1, "making " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string Runfile(const std::string& path) {
  const char* given = std::getenv("TEST_SRCDIR");
  const fs::path root =
      given != nullptr ? given : fs::read_symlink("/proc/self/exe").string() + ".runfiles";
  // Bazel calls the workspace "_main" when it reads MODULE.bazel.
  return fs::canonical(root / (fs::exists(root / "_main") ? "_main" : "nicd") / path);
}

std::string ReadFile(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

int Checked(long result, const std::string& call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return static_cast<int>(result);
}

}  // namespace nicd::test
