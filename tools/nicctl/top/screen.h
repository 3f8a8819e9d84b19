// The terminal, taken over for as long as this object lives.
#pragma once

#include <termios.h>

#include <optional>
#include <string>
#include <vector>

#include "tools/nicctl/top/frame.h"

namespace nicd::ctl {

class Screen {
 public:
  // Whether standard output is a terminal that can move its cursor.
  static bool Available();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  void Show(std::string title, std::vector<Lines> tables);

  // Reads keys and follows a change of size, without waiting. False once the user has quit.
  bool Poll();

 private:
  struct Size {
    size_t rows = 24, columns = 80;
    bool operator==(const Size&) const = default;
  };
  static Size Measure();
  void Draw();

  std::optional<termios> saved_;  // Absent when standard input is not a terminal.
  Size size_;
  std::string title_;
  std::vector<Lines> tables_;
  bool quit_ = false;
};

}  // namespace nicd::ctl
