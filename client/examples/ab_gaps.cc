// Merges the A and B lines of a market feed, and reports the messages that both have lost.
//
//   nicctl add-flow --name a --dst 239.1.1.1:30001
//   nicctl add-flow --name b --dst 239.1.1.2:30001
//   ab_gaps moldudp64 a b
#include <iostream>
#include <nicd/streams.hpp>

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: ab_gaps PROTOCOL FLOW_A FLOW_B\n";
    return 2;
  }
  nicd::Reader lines[] = {nicd::Reader(argv[2]), nicd::Reader(argv[3])};
  nicd::Arbiter arbiter(nicd::GetProtocol(argv[1]), lines);
  std::cerr << "listening on " << argv[2] << " and " << argv[3] << "\n";

  while (!arbiter.ended()) {
    for (const nicd_event& event : arbiter.Receive()) {
      // A feed handler decodes nicd::DataOf each NICD_KIND_DATA, after its first `skip` messages.
      if (event.kind == NICD_KIND_GAP) {
        std::cout << "gap: " << event.header.number << " to "
                  << event.header.number + event.lost - 1
                  << (event.lost_in_nicd != 0 ? ", on this host" : "") << std::endl;
      } else if (event.kind == NICD_KIND_RESTART) {
        std::cout << "new session" << std::endl;
      }
    }
  }

  for (const uint32_t line : {0, 1}) {
    std::cout << "AB"[line] << ": " << arbiter.stream(line).packets << " received, "
              << arbiter.race(line).wins << " first\n";
  }
  std::cout << arbiter.counts().messages << " messages, " << arbiter.counts().lost << " missing\n";
} catch (const nicd::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
