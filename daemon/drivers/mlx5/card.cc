#include "daemon/drivers/mlx5/card.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/match.h"
#include "base/text.h"
#include "daemon/flow/rss.h"

namespace nicd::mlx5 {
namespace {

constexpr std::array kModes = {RxMode::kStriding, RxMode::kStridingScatter, RxMode::kLegacy,
                               RxMode::kVerbs};

// Firmware refuses a smaller striding WQE, as DPDK's mlx5_prm.h says, and no query tells of that.
constexpr uint32_t kSmallestWqeBytes = 16 << 10;
constexpr uint32_t kLargestBlockBytes = 1 << 20;
constexpr uint32_t kBlocksPerPool = 512;

// A quarter of the CQ that 64-byte strides need, for 2% of waste on full-sized frames.
constexpr uint32_t kPackedStrideBytes = 256;
constexpr uint32_t kChainedStrideBytes = 2048;
constexpr uint32_t kScatterStrides = 8;
// Keeps the first lines of separate buffers out of each other's cache sets.
constexpr uint32_t kBufferSpacing = 64;
constexpr uint32_t kMostStridesPerWqe = 1 << 13;  // See kStridesMask.
constexpr uint32_t kMostCompletions = 1 << 18;    // 16 MiB of CQ.

bool ForRawPackets(uint32_t qp_types) {
  return ibv_is_qpt_supported(qp_types, IBV_QPT_RAW_PACKET) != 0;
}

absl::StatusOr<Capabilities> Query(ibv_context* context, bool mlx5) {
  ibv_device_attr_ex device = {};
  NICD_RETURN_IF_ERROR(
      verbs::Check(ibv_query_device_ex(context, nullptr, &device), "ibv_query_device_ex", context));
  Capabilities caps = {.mlx5 = mlx5,
                       .max_wqes = static_cast<uint32_t>(device.orig_attr.max_qp_wr),
                       .max_segments = static_cast<uint32_t>(device.orig_attr.max_sge),
                       .max_cqes = static_cast<uint32_t>(device.orig_attr.max_cqe)};
  caps.cache_line_bytes = sysconf(_SC_LEVEL1_DCACHE_LINESIZE) >= 128 ? 128 : 64;
  caps.delay_drop = (device.raw_packet_caps & IBV_RAW_PACKET_CAP_DELAY_DROP) != 0;
  caps.end_padding = (device.device_cap_flags_ex & IBV_DEVICE_PCI_WRITE_END_PADDING) != 0;
  if (ForRawPackets(device.rss_caps.supported_qpts) && device.max_wq_type_rq > 0) {
    caps.rss_table_entries =
        std::min(kRssTableEntries, std::bit_floor(device.rss_caps.max_rwq_indirection_table_size));
  }
  mlx5dv_context dv = {.comp_mask = MLX5DV_CONTEXT_MASK_STRIDING_RQ |
                                    MLX5DV_CONTEXT_MASK_CQE_COMPRESION |
                                    MLX5DV_CONTEXT_MASK_TUNNEL_OFFLOADS};
  if (!mlx5 || mlx5dv_query_device(context, &dv) != 0) return caps;

  caps.direct = (dv.flags & MLX5DV_CONTEXT_FLAGS_CQE_V1) != 0;
  // An older CQE names its queue by number, and the library cannot find a work queue by that.
  if (!caps.direct) caps.rss_table_entries = 0;
  if ((dv.comp_mask & MLX5DV_CONTEXT_MASK_STRIDING_RQ) != 0 &&
      ForRawPackets(dv.striding_rq_caps.supported_qpts)) {
    caps.striding = dv.striding_rq_caps;
  }
  if ((dv.comp_mask & MLX5DV_CONTEXT_MASK_CQE_COMPRESION) != 0 && dv.cqe_comp_caps.max_num > 0) {
    caps.mini_cqe_formats = dv.cqe_comp_caps.supported_format;
  }
  constexpr uint32_t kTunnels =
      MLX5DV_RAW_PACKET_CAP_TUNNELED_OFFLOAD_VXLAN | MLX5DV_RAW_PACKET_CAP_TUNNELED_OFFLOAD_GRE;
  caps.tunnels = (dv.comp_mask & MLX5DV_CONTEXT_MASK_TUNNEL_OFFLOADS) != 0 &&
                 (dv.tunnel_offloads_caps & kTunnels) == kTunnels;
  caps.multi_packet_send = (dv.flags & MLX5DV_CONTEXT_FLAGS_ENHANCED_MPW) != 0;
  mlx5dv_clock_info clock = {};
  caps.clock = device.hca_core_clock != 0 && mlx5dv_get_clock_info(context, &clock) == 0;
  return caps;
}

// A card that stamps only in real time refuses every queue whose CQ asks for ticks (Linux's
// get_ts_format), and no query tells of that.
absl::StatusOr<bool> StampsInTicks(ibv_pd* pd) {
  ibv_cq_init_attr_ex cq_attributes = {.cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
  NICD_ASSIGN_OR_RETURN(
      const auto cq,
      verbs::Own<verbs::Cq>(ibv_cq_ex_to_cq(ibv_create_cq_ex(pd->context, &cq_attributes)),
                            "ibv_create_cq_ex", pd->context));
  ibv_qp_init_attr attributes = {.send_cq = cq.get(),
                                 .recv_cq = cq.get(),
                                 .cap = {.max_recv_wr = 1, .max_recv_sge = 1},
                                 .qp_type = IBV_QPT_RAW_PACKET};
  const verbs::Qp qp(ibv_create_qp(pd, &attributes));
  if (qp || errno == EPERM) return true;  // The first flow will name the missing privilege.
  if (errno == EOPNOTSUPP) return false;
  if (errno == EINVAL) {
    return Refused(pd->context->device->name,
                   " refuses a raw packet queue, as Linux does where firmware lacks version 1 "
                   "CQEs; update the firmware");
  }
  return verbs::Error("ibv_create_qp", pd->context, errno);
}

// What keeps the device from running `mode`; null if nothing does.
const char* WhyUnsupported(const Capabilities& caps, RxMode mode) {
  if (mode == RxMode::kVerbs) return nullptr;
  if (!caps.direct) return "the device has no mlx5 direct verbs with CQE version 1";
  if (caps.rss_table_entries == 0) return "the device has no receive work queues";
  if (mode == RxMode::kLegacy) return nullptr;
  if (!caps.striding) return "the device has no striding RQ";
  if (mode == RxMode::kStridingScatter &&
      1U << caps.striding->min_single_wqe_log_num_of_strides > kScatterStrides) {
    return "the device cannot make WQEs of 8 strides, as ConnectX-5 and later can";
  }
  return nullptr;
}

absl::Status FitStriding(const mlx5dv_striding_rq_caps& caps, uint32_t cache_line_bytes,
                         uint32_t block_bytes, Layout& layout) {
  const uint32_t fewest = 1U << caps.min_single_wqe_log_num_of_strides;
  const uint32_t most = std::min(kMostStridesPerWqe, 1U << caps.max_single_wqe_log_num_of_strides);
  const uint32_t shortest = 1U << caps.min_single_stride_log_num_of_bytes;
  const uint32_t longest = 1U << caps.max_single_stride_log_num_of_bytes;
  if (layout.stride_bytes == 0) {
    layout.stride_bytes = std::max(shortest, std::min(kPackedStrideBytes, block_bytes / fewest));
  }
  if (layout.stride_bytes < shortest || layout.stride_bytes > longest) {
    return Invalid("this device takes a --stride from ", shortest, " to ", longest, " bytes");
  }
  // Linux's MLX5_MPWRQ_MIN_LOG_STRIDE_SZ, which the verbs capabilities leave out.
  layout.pitch = layout.stride_bytes = std::max(layout.stride_bytes, cache_line_bytes);
  layout.strides_per_wqe = std::clamp(block_bytes / layout.stride_bytes, fewest, most);
  layout.wqes_per_block = 1;
  return absl::OkStatus();
}

absl::Status FitChained(const Capabilities& caps, uint32_t block_bytes, uint32_t longest_frame,
                        Layout& layout) {
  if (layout.stride_bytes == 0) layout.stride_bytes = kChainedStrideBytes;
  layout.pitch = layout.stride_bytes + kBufferSpacing;
  if (layout.mode == RxMode::kStridingScatter) {
    layout.strides_per_wqe = kScatterStrides;
    if (layout.stride_bytes * kScatterStrides < kSmallestWqeBytes) {
      return Invalid("striding-scatter needs a --stride of at least ",
                     kSmallestWqeBytes / kScatterStrides, " bytes");
    }
  } else {
    layout.strides_per_wqe = (longest_frame + layout.stride_bytes - 1) / layout.stride_bytes;
    if (const uint32_t most = std::min(caps.max_segments, shm::kMaxChainLinks);
        layout.strides_per_wqe > most) {
      return Invalid("a frame of ", longest_frame, " bytes would need more than ", most,
                     " buffers of ", layout.stride_bytes, " bytes; use a larger --stride");
    }
  }
  layout.wqes_per_block =
      std::bit_floor(std::max(1U, block_bytes / (layout.strides_per_wqe * layout.stride_bytes)));
  return absl::OkStatus();
}

absl::Status FitSplit(const Capabilities& caps, uint32_t block_bytes, uint32_t longest_frame,
                      uint32_t split_bytes, Layout& layout) {
  if (const char* obstacle = WhyUnsupported(caps, RxMode::kLegacy))
    return Refused("no --split here: ", obstacle);
  if (split_bytes >= longest_frame)
    return Invalid("--split must be below the longest frame, of ", longest_frame, " bytes");
  constexpr uint32_t kPayloadAlignment = 256;  // As GPUs align their own allocations.
  const auto round_up = [](uint32_t bytes, uint32_t unit) {
    return (bytes + unit - 1) / unit * unit;
  };
  layout = {.mode = RxMode::kLegacy,
            .stride_bytes = split_bytes,
            .pitch = round_up(split_bytes, kBufferSpacing),
            .strides_per_wqe = 1,
            .payload_bytes = round_up(longest_frame - split_bytes, kPayloadAlignment)};
  layout.wqes_per_block = std::bit_floor(std::max(1U, block_bytes / layout.payload_bytes));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Card>> Card::Open(const verbs::Port& port) {
  auto card = std::make_unique<Card>();
  card->port = port;
  NICD_ASSIGN_OR_RETURN(card->handle, verbs::Open(port.device));
  ibv_context* context = card->context();
  ibv_port_attr attributes = {};
  NICD_RETURN_IF_ERROR(
      verbs::Check(ibv_query_port(context, port.number, &attributes), "ibv_query_port", context));
  if (attributes.link_layer != IBV_LINK_LAYER_ETHERNET) {
    return Refused("port ", port.number, " of ", port.device,
                   " runs InfiniBand; switch it to Ethernet with mstconfig (LINK_TYPE_P1=2)");
  }
  if (fcntl(context->async_fd, F_SETFL, O_NONBLOCK) != 0) return SystemError("fcntl");
  NICD_ASSIGN_OR_RETURN(card->caps, Query(context, port.mlx5));
  NICD_ASSIGN_OR_RETURN(card->pd,
                        verbs::Own<verbs::Pd>(ibv_alloc_pd(context), "ibv_alloc_pd", context));
  if (card->caps.clock) {
    NICD_ASSIGN_OR_RETURN(card->caps.clock, StampsInTicks(card->pd.get()));
  }
  return card;
}

std::optional<bool> Card::LinkIsUp() const {
  ibv_port_attr attributes = {};
  if (ibv_query_port(context(), port.number, &attributes) != 0) return std::nullopt;
  return attributes.state == IBV_PORT_ACTIVE;
}

ibv_pd* Card::DomainOfPoller(uint32_t poller) {
  if (!thread_domains.contains(poller)) {
    absl::StatusOr<verbs::ThreadDomain> domain = verbs::ThreadDomain::Create(pd.get());
    if (!domain.ok()) return pd.get();  // An 8-byte doorbell is safe on a shared register too.
    thread_domains.emplace(poller, *std::move(domain));
  }
  return thread_domains.at(poller).pd.get();
}

const char* Name(RxMode mode) {
  constexpr std::array kNames = {"striding", "striding-scatter", "legacy", "verbs"};
  return kNames[static_cast<size_t>(mode)];
}

absl::StatusOr<ModeChoice> ChooseMode(const Capabilities& caps, absl::string_view asked) {
  const bool automatic = asked.empty() || absl::EqualsIgnoreCase(asked, "auto");
  const char* last_obstacle = "the device has striding RQs";
  for (const RxMode mode : kModes) {
    const char* obstacle = WhyUnsupported(caps, mode);
    if (automatic && obstacle == nullptr)
      return ModeChoice{mode, absl::StrCat("auto: ", last_obstacle)};
    if (absl::EqualsIgnoreCase(asked, Name(mode))) {
      if (obstacle == nullptr) return ModeChoice{mode, "asked for"};
      return Refused("no --rx-mode ", Name(mode), " here: ", obstacle, "; use auto");
    }
    last_obstacle = obstacle;
  }
  return Invalid(Quoted(asked),
                 " is no --rx-mode; choose auto, striding, striding-scatter, legacy or verbs");
}

absl::StatusOr<Layout> ChooseLayout(const Capabilities& caps, RxMode mode,
                                    const FlowOptions& options, uint32_t longest_frame) {
  const auto block_bytes = static_cast<uint32_t>(std::clamp<uint64_t>(
      std::bit_floor(options.pool_bytes / kBlocksPerPool), kSmallestWqeBytes, kLargestBlockBytes));
  Layout layout = {.mode = mode, .stride_bytes = options.spec.stride_bytes()};
  if (options.spec.split_bytes() != 0) {
    NICD_RETURN_IF_ERROR(
        FitSplit(caps, block_bytes, longest_frame, options.spec.split_bytes(), layout));
  } else if (mode == RxMode::kStriding && caps.striding) {
    NICD_RETURN_IF_ERROR(FitStriding(*caps.striding, caps.cache_line_bytes, block_bytes, layout));
  } else {
    NICD_RETURN_IF_ERROR(FitChained(caps, block_bytes, longest_frame, layout));
  }

  // The card gets an eighth of the pool, or a quarter where small frames waste most of a buffer.
  // A striding ring of one WQE would stop after that one.
  const uint64_t share =
      options.pool_bytes /
      (layout.payload_bytes != 0 ? layout.payload_block_bytes() : layout.block_bytes()) /
      (layout.mode == RxMode::kStriding ? 8 : 4);
  layout.posted_blocks = std::bit_floor(std::clamp<uint64_t>(share, 2, caps.max_wqes));
  while (layout.posted_blocks > 2 &&
         (layout.wqes() > caps.max_wqes ||
          layout.most_completions() > std::min(kMostCompletions, caps.max_cqes))) {
    layout.posted_blocks /= 2;
  }
  return layout;
}

uint8_t ChooseCompression(const Capabilities& caps, RxMode mode) {
  if (mode == RxMode::kVerbs) return 0;
  // Drivers disagree on whether a striding queue may use the other formats.
  return caps.mini_cqe_formats &
         (mode == RxMode::kLegacy ? MLX5DV_CQE_RES_FORMAT_CSUM : MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX);
}

uint32_t ChooseWqFlags(const Capabilities& caps, const FlowOptions& options) {
  if (caps.rss_table_entries == 0) return 0;
  return (options.spec.delay_drop() && caps.delay_drop ? IBV_WQ_FLAGS_DELAY_DROP : 0) |
         (options.spec.end_padding() && caps.end_padding ? IBV_WQ_FLAGS_PCI_WRITE_END_PADDING : 0);
}

}  // namespace nicd::mlx5
