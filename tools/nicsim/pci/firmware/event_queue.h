// An event queue: how the card tells the kernel of completions, commands and the link.
#pragma once

#include <array>
#include <cstdint>

#include "tools/nicsim/card/pages.h"
#include "tools/nicsim/pci/config_space.h"

namespace nicsim {

struct Event {
  // Linux's MLX5_EVENT_TYPE_*.
  enum Type : uint8_t { kCompletion = 0x00, kCqError = 0x04, kPortChange = 0x09, kCommand = 0x0a };

  Type type;
  uint8_t subtype = 0;
  std::array<uint32_t, 7> words{};  // Its union ev_data.
};

class EventQueue {
 public:
  static constexpr uint32_t kEntryBytes = 64;

  EventQueue(Pages ring, uint32_t entries, ConfigSpace& config, uint32_t vector)
      : ring_(std::move(ring)), entries_(entries), config_(config), vector_(vector) {}

  // False if the queue is full.
  bool Post(const Event& event);
  void Consume(uint32_t index, bool arm);

 private:
  void InterruptIfArmed();

  const Pages ring_;
  const uint32_t entries_;
  ConfigSpace& config_;
  const uint32_t vector_;
  uint32_t produced_ = 0;
  uint32_t consumed_ = 0;
  bool armed_ = false;
};

}  // namespace nicsim
