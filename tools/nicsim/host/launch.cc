#include "tools/nicsim/host/launch.h"

#include <fstream>
#include <iterator>

#include "tools/nicsim/control/wire.h"

namespace nicsim {
namespace {

void Transfer(auto& launch, auto& stream) {
  auto& o = launch.options;
  stream(o.card, o.without, o.ports, o.function, o.numa_node, o.netdev, o.clock_khz, o.max_block,
         o.blocks_cross_ring_end, o.extra_strides, o.newest_group_wins, o.consumer_index_16_bits,
         o.print_violations, o.faults);
  stream(launch.control_socket, launch.replay, launch.rate, launch.loops, launch.delay_ms);
}

}  // namespace

void Launch::Save(const std::string& tree) const {
  Writer writer;
  writer(kWireVersion);
  Transfer(*this, writer);
  std::ofstream file(tree + "/launch", std::ios::binary);
  std::copy(writer.bytes().begin(), writer.bytes().end(), std::ostreambuf_iterator<char>(file));
  if (!file.flush()) throw Error("cannot write " + tree + "/launch");
}

Launch Launch::Load(const std::string& tree) {
  std::ifstream file(tree + "/launch", std::ios::binary);
  if (!file) throw Error("cannot read " + tree + "/launch: has the program under nicsim ended?");
  const Frame bytes(std::istreambuf_iterator<char>(file), {});
  Reader reader(bytes);
  if (reader.Read<uint32_t>() != kWireVersion) {
    throw Error("nicsim and libnicsim.so come from different versions");
  }
  Launch launch;
  Transfer(launch, reader);
  return launch;
}

}  // namespace nicsim
