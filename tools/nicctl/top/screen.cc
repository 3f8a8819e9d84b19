#include "tools/nicctl/top/screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

namespace nicd::ctl {
namespace {

// The alternate screen, no cursor, and no wrapping, which wide characters would otherwise cause.
constexpr char kEnter[] = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr char kLeave[] = "\x1b[?7h\x1b[?25h\x1b[?1049l";

}  // namespace

bool Screen::Available() {
  const char* name = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && name != nullptr && std::string_view(name) != "dumb";
}

Screen::Screen() {
  if (termios mode; tcgetattr(STDIN_FILENO, &mode) == 0) {
    saved_ = mode;
    mode.c_lflag &= ~(ICANON | ECHO);
    mode.c_cc[VMIN] = mode.c_cc[VTIME] = 0;
    // These keys would return to the shell with the terminal as it is now.
    mode.c_cc[VSUSP] = mode.c_cc[VQUIT] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  std::cout << kEnter;
}

Screen::~Screen() {
  std::cout << kLeave << std::flush;
  if (saved_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
}

void Screen::Show(std::string title, std::vector<Lines> tables) {
  title_ = std::move(title);
  tables_ = std::move(tables);
  Draw();
}

bool Screen::Poll() {
  for (char key = 0; saved_ && !quit_ && read(STDIN_FILENO, &key, 1) == 1;) {
    quit_ = key == 'q' || key == 'Q';
  }
  if (Measure() != size_) Draw();
  return !quit_;
}

Screen::Size Screen::Measure() {
  winsize size = {};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0)
    return {};
  return {size.ws_row, size.ws_col};
}

void Screen::Draw() {
  size_ = Measure();
  Lines lines = Fit(title_, tables_, size_.rows, size_.columns);
  lines.resize(size_.rows);
  std::string out;
  for (size_t row = 0; row < lines.size(); ++row) {
    out += "\x1b[" + std::to_string(row + 1) + "H\x1b[K" + lines[row];
  }
  std::cout << out << std::flush;
}

}  // namespace nicd::ctl
