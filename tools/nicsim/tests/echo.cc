// A verbs program for the launcher's tests: sends back every frame, until its input closes.
#include <poll.h>

#include <cstdio>

#include "tools/nicsim/tests/verbs.h"

int main() try {
  const nicsim::Nic nic;
  nicsim::StridingRing ring(nic, {11, 9, 8, false, MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX, 8191});
  nicsim::PlainQp sender(nic);
  nicsim::HashQp receiver(nic, {&ring});
  receiver.Add(nicsim::Match().Udp(7));
  for (pollfd input{0, POLLIN}; poll(&input, 1, 1) == 0;) {
    for (const nicsim::Frame& frame : ring.PollFrames()) {
      sender.Send(frame);
      while (sender.Poll().empty()) sched_yield();
    }
  }
  return 0;
} catch (const nicsim::Error& error) {
  std::fprintf(stderr, "echo: %s\n", error.what());
  return 1;
}
