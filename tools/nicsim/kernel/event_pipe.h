// A completion channel or a context's asynchronous event file.
#pragma once

#include <cstdint>

#include "tools/nicsim/kernel/handles.h"

namespace nicsim {

class EventPipe {
 public:
  // The 8-byte completion event is the start of the 16-byte asynchronous one.
  explicit EventPipe(size_t event_size) : event_size_(event_size) {}

  // Returns a descriptor for the program to read, or none with errno set.
  Fd Open();

  // Returns false if the pipe is full.
  bool Post(uint64_t element, uint32_t type = 0);

  // Removes an element's unread events and returns their number. libibverbs waits, when it
  // destroys an object, until all the others have been acknowledged.
  uint32_t Withdraw(uint64_t element);

 private:
  size_t event_size_;
  Fd read_end_;
  Fd write_end_;
};

}  // namespace nicsim
