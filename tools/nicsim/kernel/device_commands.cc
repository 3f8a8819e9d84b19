// Opening a device and asking what it can do.
#include <infiniband/verbs.h>

#include "tools/nicsim/kernel/context.h"

namespace nicsim {
namespace {

constexpr uint32_t kRawPacketQps = 1 << IBV_QPT_RAW_PACKET;

}  // namespace

int Context::GetContext(const Call& call) {
  const auto request = call.Driver<mlx5_ib_alloc_ucontext_req_v2>();
  if (request.flags != 0) return EOPNOTSUPP;  // DevX.
  if (admission_ != 0) return admission_;
  if (Has(kClockInfo)) {
    clock_page_ = MapShared(file_, (MLX5_IB_MMAP_CLOCK_INFO << 8) * PageSize(), PageSize(),
                            PROT_READ | PROT_WRITE);
    if (!clock_page_) return errno;
    device().port.clock().AddPage(reinterpret_cast<mlx5_ib_clock_info*>(clock_page_.get()));
  }
  cqe_v1_ = Has(kCqeV1) && request.max_cqe_version >= 1;

  call.Out(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, uint32_t{kCompletionVectors});
  // Without this the library drops the flag for relaxed ordering.
  call.Out(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT,
           uint64_t{IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS});
  const auto uars_per_page = static_cast<uint32_t>(PageSize() / 4096);
  const uint32_t registers_per_page = 2 * uars_per_page;
  static_registers_ = (request.total_num_bfregs + registers_per_page - 1) & -registers_per_page;
  dedicated_registers_ = request.num_low_latency_bfregs;
  call.DriverReply(mlx5_ib_alloc_ucontext_resp{
      .qp_tab_size = 1 << 18,
      .bf_reg_size = kRegisterSize,
      .tot_bfregs = static_registers_,
      .cache_line_size = 64,
      .max_sq_desc_sz = 1024,
      .max_rq_desc_sz = kMaxReceiveWqeSize,
      .max_send_wqebb = kMaxWqes,
      .max_recv_wr = kMaxWqes,
      .max_srq_recv_wr = kMaxWqes,
      .num_ports = device().uplink,
      .response_length = sizeof(mlx5_ib_alloc_ucontext_resp),
      .cqe_version = cqe_v1_,
      .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
      .eth_min_inline =
          static_cast<uint8_t>(device().profile().min_inline > 0 ? MLX5_USER_INLINE_MODE_L2
                                                                 : MLX5_USER_INLINE_MODE_NONE),
      .clock_info_versions = Has(kClockInfo),
      .log_uar_size = 12,
      .num_uars_per_page = uars_per_page,
      .num_dyn_bfregs = kDynamicRegisters,
  });
  return 0;
}

int Context::OpenEvents(const Call& call) {
  Fd events = async_events_.Open();
  if (!events) return errno;
  call.SetHandle(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, events.Release());
  return 0;
}

uint32_t Context::MiniFormats() const {
  if (!Has(kCompression)) return 0;
  return MLX5_IB_CQE_RES_FORMAT_HASH | MLX5_IB_CQE_RES_FORMAT_CSUM |
         (Has(kCsumStridx) ? MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX : 0);
}

int Context::QueryDevice(const Call& call) {
  const Profile& profile = device().profile();
  const Options& options = device().port.hardware().options;

  ib_uverbs_ex_query_device_resp core{};
  core.base.fw_ver = uint64_t{profile.firmware_major} << 32;
  core.base.node_guid = htobe64(NodeGuid(device().index));
  core.base.sys_image_guid = htobe64(NodeGuid(0));
  core.base.max_mr_size = UINT64_MAX;
  core.base.page_size_cap = ~uint64_t{0xfff};
  core.base.vendor_id = 0x2c9;
  core.base.vendor_part_id = profile.pci_device;
  core.base.max_qp = 1 << 18;
  core.base.max_qp_wr = kMaxWqes;
  core.base.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
                               IBV_DEVICE_RAW_IP_CSUM | IBV_DEVICE_MANAGED_FLOW_STEERING;
  core.base.max_sge = 30;
  core.base.max_cq = core.base.max_mr = core.base.max_pd = 1 << 24;
  core.base.max_cqe = kMaxCqEntries - 1;
  core.base.max_qp_rd_atom = core.base.max_qp_init_rd_atom = 16;
  core.base.atomic_cap = IBV_ATOMIC_HCA;
  core.base.max_pkeys = 1;
  core.base.phys_port_cnt = device().uplink;
  core.response_length = std::min(sizeof(core), call.Output(UVERBS_ATTR_CORE_OUT).size());
  core.timestamp_mask = INT64_MAX;
  core.hca_core_clock = options.clock_khz;
  core.device_cap_flags_ex = core.base.device_cap_flags | IBV_DEVICE_RAW_SCATTER_FCS;
  core.raw_packet_caps = IBV_RAW_PACKET_CAP_CVLAN_STRIPPING | IBV_RAW_PACKET_CAP_SCATTER_FCS |
                         IBV_RAW_PACKET_CAP_IP_CSUM;
  if (Has(kDelayDrop)) core.raw_packet_caps |= IBV_RAW_PACKET_CAP_DELAY_DROP;
  if (Has(kEndPadding)) core.device_cap_flags_ex |= IBV_DEVICE_PCI_WRITE_END_PADDING;

  mlx5_ib_query_device_resp driver{};
  driver.response_length = sizeof(driver);
  if (Has(kRss)) {
    core.max_wq_type_rq = 1 << 23;
    core.rss_caps = {.supported_qpts = kRawPacketQps,
                     .max_rwq_indirection_tables = 1 << 16,
                     .max_rwq_indirection_table_size = 1 << Profile::kLogMaxRssTable};
    driver.rss_caps = {.rx_hash_fields_mask = 0xff | MLX5_RX_HASH_INNER,
                       .rx_hash_function = MLX5_RX_HASH_FUNC_TOEPLITZ};
  }
  if (Has(kTunnelOffloads))
    driver.tunnel_offloads_caps = MLX5_IB_TUNNELED_OFFLOADS_VXLAN | MLX5_IB_TUNNELED_OFFLOADS_GRE;
  if (Has(kCompression)) driver.cqe_comp_caps = {options.max_block, MiniFormats()};
  if (Has(kEnhancedMpw)) {
    driver.mlx5_ib_support_multi_pkt_send_wqes = MLX5_IB_ALLOW_MPW | MLX5_IB_SUPPORT_EMPW;
  }
  if (Has(kStriding)) {
    driver.striding_rq_caps = {Profile::kLogMinStrideBytes, Profile::kLogMaxStrideBytes,
                               profile.min_log_strides, Profile::kLogMaxStrides, kRawPacketQps};
  }
  call.Reply(core);
  call.DriverReply(driver);
  return 0;
}

int Context::QueryPort(const Call& call) {
  const uint8_t number = call.Core<ib_uverbs_query_port>().port_num;
  if (number == 0 || number > device().uplink) return EINVAL;
  constexpr uint8_t kFourLanes = 2;
  constexpr uint8_t k25Gigabits = 32;
  constexpr uint8_t kDisabled = 3;
  constexpr uint8_t kLinkUp = 5;
  const bool up = number == device().uplink && device().link_up();
  call.Reply(ib_uverbs_query_port_resp{
      .max_msg_sz = 1 << 30,
      .gid_tbl_len = 1,
      .pkey_tbl_len = 1,
      .state = static_cast<uint8_t>(up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN),
      .max_mtu = IBV_MTU_4096,
      .active_mtu = IBV_MTU_4096,
      .active_width = kFourLanes,
      .active_speed = k25Gigabits,
      .phys_state = up ? kLinkUp : kDisabled,
      .link_layer = IBV_LINK_LAYER_ETHERNET,
  });
  return 0;
}

}  // namespace nicsim
