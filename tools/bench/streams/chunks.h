// An assembler with memory, as a program would set it up.
#pragma once

#include <nicd/streams.hpp>

namespace nicd::bench {

class Chunks {
 public:
  Chunks(const nicd_protocol& protocol, uint32_t slot_bytes, uint32_t numbers, uint32_t slots)
      : assembler(protocol, {.slot_bytes = slot_bytes, .numbers = numbers}) {
    for (std::vector<uint8_t>& memory : memory_) {
      memory.assign(size_t{slots} * (slot_bytes + 1) + 4096, 1);
      auto* const data = memory.data() + (-reinterpret_cast<uintptr_t>(memory.data()) & 4095);
      assembler.Supply({.data = data, .present = data + size_t{slots} * slot_bytes});
    }
  }

  Assembler assembler;

 private:
  std::vector<uint8_t> memory_[6];
};

}  // namespace nicd::bench
