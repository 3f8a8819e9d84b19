// Waiting for a condition that another process brings about.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace nicd::test {

using Patience = std::chrono::milliseconds;

// Only a failing test waits this long.
inline constexpr Patience kPatience = std::chrono::seconds(20);

template <typename Condition>
[[nodiscard]] bool WaitUntil(Condition condition, Patience patience = kPatience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (std::chrono::microseconds pause(50); !condition();) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
    pause = std::min(2 * pause, std::chrono::microseconds(5000));
  }
  return true;
}

}  // namespace nicd::test
