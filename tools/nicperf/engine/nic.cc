#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/verbs/devices.h"
#include "tools/nicperf/engine/resources.h"
#include "tools/nicperf/engine/test.h"

namespace nicperf {
namespace {

using nicd::Invalid;

absl::StatusOr<Nic> Open(const std::string& name, uint32_t port, const LocalOptions& options) {
  const uint32_t mtu = options.mtu;
  Nic nic = {.traffic_class = static_cast<uint8_t>(options.traffic_class)};
  NICD_ASSIGN_OR_RETURN(nic.context, verbs::Open(name));
  ibv_context* context = nic.context.get();
  NICD_RETURN_IF_ERROR(
      verbs::Check(ibv_query_device(context, &nic.limits), "ibv_query_device", context));
  if (port == 0 || port > nic.limits.phys_port_cnt) return Invalid(name, " has no port ", port);
  nic.port = port;
  NICD_RETURN_IF_ERROR(
      verbs::Check(ibv_query_port(context, nic.port, &nic.attributes), "ibv_query_port", context));
  if (nic.attributes.state != IBV_PORT_ACTIVE)
    return nicd::Refused("port ", port, " of ", name, " is not active; check its link");
  nic.mtu =
      mtu == 0 ? nic.attributes.active_mtu : static_cast<ibv_mtu>(std::countr_zero(mtu / 128));
  if (nic.mtu > nic.attributes.active_mtu)
    return Invalid(name, " takes an --mtu of at most ", 128 << nic.attributes.active_mtu);
  NICD_ASSIGN_OR_RETURN(nic.pd,
                        verbs::Own<verbs::Pd>(ibv_alloc_pd(context), "ibv_alloc_pd", context));
  return nic;
}

}  // namespace

absl::Status Check(const LocalOptions& options) {
  if (options.devices.size() > kMaxLanesPerThread || options.gpus.empty() ||
      options.gpus.size() > kMaxLanesPerThread) {
    return Invalid("name from 1 to ", kMaxLanesPerThread, " NICs and GPUs");
  }
  if (options.mtu != 0 &&
      (!std::has_single_bit(options.mtu) || options.mtu < 256 || options.mtu > 4096)) {
    return Invalid("--mtu must be 256, 512, 1024, 2048 or 4096");
  }
  if (options.gid_index.value_or(0) > 255) return Invalid("--gid-index must be from 0 to 255");
  if (options.traffic_class > 255) return Invalid("--tclass must be from 0 to 255");
  if (!options.on_gpu() && (options.proxy_block_bytes != 0 || options.peer_memory)) {
    return Invalid(
        "--proxy and --peer-memory apply to GPU memory; add --memory cuda or level-zero");
  }
  if (options.proxy_block_bytes != 0 &&
      (options.proxy_block_bytes < 4096 || options.proxy_block_bytes > 64 << 20)) {
    return Invalid("--proxy takes a block size from 4K to 64M");
  }
  if (options.on_gpu() && options.odp) return Invalid("--odp applies to host memory");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Nic>> Nic::OpenAll(const LocalOptions& options) {
  std::vector<Nic> nics;
  for (const std::string& device : options.devices) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(device, absl::MaxSplits(':', 1));
    uint32_t port = 1;
    if (!parts.second.empty() && !absl::SimpleAtoi(parts.second, &port))
      return Invalid(nicd::Quoted(device), " is not DEVICE[:PORT]");
    NICD_ASSIGN_OR_RETURN(nics.emplace_back(), Open(parts.first, port, options));
  }
  if (!nics.empty()) return nics;

  absl::Status failure = absl::NotFoundError(
      "there is no RDMA device here; load its driver (mlx5_ib), or add a Soft-RoCE link with `rdma "
      "link add`");
  for (const verbs::Port& port : verbs::ListPorts()) {
    absl::StatusOr<Nic> nic = Open(port.device, port.number, options);
    failure = nic.status();
    if (!nic.ok()) continue;
    nics.push_back(*std::move(nic));
    return nics;
  }
  return failure;
}

absl::Status Nic::ChooseGid(const LocalOptions& options,
                            const std::array<uint8_t, 16>& local_address) {
  int best = -1;
  for (uint32_t index = 0; index < std::min<uint32_t>(attributes.gid_tbl_len, 256); ++index) {
    ibv_gid_entry entry = {};
    if (options.gid_index.value_or(index) != index ||
        ibv_query_gid_ex(context.get(), port, index, &entry, 0) != 0)
      continue;
    const int score = (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 4 : 0) +
                      (std::ranges::equal(entry.gid.raw, local_address) ? 2 : 0) +
                      (entry.gid.raw[0] != 0xfe ? 1 : 0);
    if (score <= best) continue;
    best = score;
    gid_index = index;
    gid = entry.gid;
  }
  if (best >= 0) return absl::OkStatus();
  return nicd::Refused(context->device->name, " has no ",
                       options.gid_index ? "GID at that --gid-index" : "GID",
                       "; give its network device an address, and see ibv_devinfo -v");
}

}  // namespace nicperf
