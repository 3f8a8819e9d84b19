#include <iostream>
#include <nicd/nicd.hpp>

int main(int argc, char** argv) try {
  nicd::Reader reader(argc > 1 ? argv[1] : "udp-12345");
  while (!reader.ended()) {
    for (nicd::Packet packet : reader.Receive()) {
      if (auto udp = packet.udp()) std::cout << udp->length << " bytes of UDP payload\n";
      if (packet.is_gap()) std::cout << packet.lost() << " lost: " << packet.reason_name() << "\n";
    }
    reader.ReleaseAll();
    std::cout.flush();
  }
} catch (const nicd::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
