#include "tools/nicsim/kernel/event_pipe.h"

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <sys/uio.h>

#include <vector>

namespace nicsim {

Fd EventPipe::Open() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return Fd();
  read_end_ = Fd(ends[0]);
  write_end_ = Fd(ends[1]);
  fcntl(write_end_.get(), F_SETFL, O_NONBLOCK);
  return Fd(fcntl(read_end_.get(), F_DUPFD_CLOEXEC, 0));
}

bool EventPipe::Post(uint64_t element, uint32_t type) {
  const ib_uverbs_async_event_desc event{.element = element, .event_type = type};
  return write(write_end_.get(), &event, event_size_) > 0;
}

uint32_t EventPipe::Withdraw(uint64_t element) {
  std::vector<ib_uverbs_async_event_desc> others;
  uint32_t withdrawn = 0;
  ib_uverbs_async_event_desc event{};
  const iovec buffer{&event, event_size_};
  // O_NONBLOCK on the read end is the program's to set; vmsplice reads without it.
  while (vmsplice(read_end_.get(), &buffer, 1, SPLICE_F_NONBLOCK) > 0) {
    if (event.element == element) {
      ++withdrawn;
    } else {
      others.push_back(event);
    }
  }
  for (const auto& other : others) Post(other.element, other.event_type);
  return withdrawn;
}

}  // namespace nicsim
