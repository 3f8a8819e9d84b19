// The static libstdc++ brings std::random_device along, which names glibc 2.36's arc4random. With
// a private one, the libraries also load on older systems.
#include <unistd.h>

#include <cstdint>

extern "C" __attribute__((visibility("hidden"))) uint32_t arc4random() noexcept {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0) __builtin_trap();
  return value;
}
