// Switches for a daemon that has hinder.cc preloaded.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace nicd::test {

class Hindrance {
 public:
  Args Environment(const std::string& library = Runfile("tests/support/hinder.so")) const {
    return {"LD_PRELOAD=" + library, "HINDER_DIR=" + dir_.path()};
  }

  // While "fsync", "names" or "pool" is set, a thread that comes to that step waits there.
  // "broken-directory" fails a directory's fsync, and "connectx" has every device be mlx5_core's.
  void Set(const std::string& name) const {
    Clear("held");
    std::ofstream(dir_ / name).flush();
  }
  void Clear(const std::string& name) const { std::filesystem::remove(dir_ / name); }

  // Whether a thread has come to wait since the last Set.
  bool Holds() const { return std::filesystem::exists(dir_ / "held"); }

 private:
  TempDir dir_;
};

}  // namespace nicd::test
