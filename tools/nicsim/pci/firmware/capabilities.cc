#include "tools/nicsim/pci/firmware/capabilities.h"

#include <initializer_list>

#include "tools/nicsim/pci/firmware/prm.h"

namespace nicsim {
namespace {

struct Value {
  Field field;
  uint64_t value = 1;
};

void Fill(Bits page, std::initializer_list<Value> values) {
  for (const auto& [field, value] : values) page.Set(field, value);
}

void General(Bits page, const Options& options, const Profile& profile) {
  namespace cap = prm::cmd_hca_cap;
  constexpr uint64_t kRealTimeOnly = 1;
  const uint32_t khz = profile.Has(kClockInfo) ? options.clock_khz : 0;
  Fill(page, {
                 // What mlx5e insists on.
                 {cap::port_type},
                 {cap::num_ports},
                 {cap::eth_net_offloads},
                 {cap::nic_flow_table},
                 {cap::max_tc},
                 {cap::vport_counters},
                 {cap::log_max_vlan_list, 12},
                 {cap::log_max_current_mc_list, 14},
                 {cap::log_max_current_uc_list, 7},
                 // What mlx5_ib does.
                 {cap::roce},
                 {cap::rc},
                 {cap::ud},
                 {cap::xrc},
                 {cap::atomic},
                 {cap::umr_extended_translation_offset},
                 {cap::modify_rq_counter_set_id},
                 // A bond in hardware.
                 {cap::vport_group_manager},
                 {cap::lag_master},
                 {cap::num_lag_ports, 2},
                 // Doorbells and completions.
                 {cap::uar_sz, 5},
                 {cap::log_pg_sz, 12},
                 {cap::bf},
                 {cap::log_bf_reg_size, 9},
                 {cap::cq_oi},
                 {cap::cq_moderation},
                 {cap::sctr_data_cqe},
                 // Limits.
                 {cap::log_max_qp, 18},
                 {cap::log_max_qp_sz, Profile::kLogMaxWqes},
                 {cap::log_max_wq_sz, Profile::kLogMaxWqes},
                 {cap::log_max_srq, 16},
                 {cap::log_max_srq_sz, Profile::kLogMaxWqes},
                 {cap::log_max_cq, 16},
                 {cap::log_max_cq_sz, Profile::kLogMaxCqEntries},
                 {cap::log_max_eq, 6},
                 {cap::log_max_eq_sz, 22},
                 {cap::log_max_mkey, 24},
                 {cap::log_max_mrw_sz, 64},
                 {cap::log_max_klm_list_size, 16},
                 {cap::log_max_msg, 30},
                 {cap::log_max_ra_req_qp, 4},
                 {cap::log_max_ra_res_qp, 4},
                 {cap::max_wqe_sz_sq, 1024},
                 {cap::max_wqe_sz_rq, 512},
                 {cap::log_max_pd, 16},
                 {cap::log_max_xrcd, 16},
                 {cap::log_max_transport_domain, 16},
                 {cap::log_max_rq, 16},
                 {cap::log_max_sq, 16},
                 {cap::log_max_rmp, 16},
                 {cap::log_max_tir, 16},
                 {cap::log_max_tis, 16},
                 {cap::log_max_rqt, 16},
                 {cap::log_max_rqt_size, Profile::kLogMaxRssTable},
                 {cap::log_min_stride_sz_rq, Profile::kLogMinStrideBytes},
                 {cap::log_max_stride_sz_rq, Profile::kLogMaxStrideBytes},
                 // What differs between cards.
                 {cap::striding_rq, profile.Has(kStriding)},
                 {cap::ext_stride_num_range, profile.min_log_strides < 9},
                 {cap::cqe_version, profile.Has(kCqeV1)},
                 {cap::cqe_compression, profile.Has(kCompression)},
                 {cap::cqe_compression_max_num, profile.Has(kCompression) ? options.max_block : 0},
                 {cap::mini_cqe_resp_stride_index, profile.Has(kCsumStridx)},
                 {cap::max_flow_counter_15_0, profile.Has(kFlowCounters) ? 0xffffu : 0},
                 {cap::max_qp_cnt, profile.Has(kDropCounters) ? 255u : 0},
                 {cap::pg, profile.Has(kDmabuf)},
                 {cap::device_frequency_khz, khz},
                 {cap::device_frequency_mhz, khz / 1000},
                 {cap::rq_ts_format, profile.Has(kFreeRunningClock) ? 0 : kRealTimeOnly},
                 {cap::sq_ts_format, profile.Has(kFreeRunningClock) ? 0 : kRealTimeOnly},
                 {cap::relaxed_ordering_write, profile.Has(kRelaxedOrdering)},
                 {cap::relaxed_ordering_write_umr, profile.Has(kRelaxedOrdering)},
                 {cap::rq_delay_drop, profile.Has(kDelayDrop)},
                 {cap::general_notification_event, profile.Has(kDelayDrop)},
                 {cap::end_pad, profile.Has(kEndPadding)},
             });
}

void Ethernet(Bits page, const Profile& profile) {
  namespace cap = prm::per_protocol_networking_offload_caps;
  constexpr uint64_t kInlineNotRequired = 2;
  Fill(page, {{cap::csum_cap},
              {cap::vlan_cap},
              {cap::scatter_fcs},
              {cap::tunnel_stateless_gre, profile.Has(kTunnelOffloads)},
              {cap::tunnel_stateless_vxlan, profile.Has(kTunnelOffloads)},
              {cap::self_lb_en_modifiable},
              {cap::max_lso_cap, 18},
              {cap::rss_ind_tbl_cap, Profile::kLogMaxRssTable},
              {cap::enhanced_multi_pkt_send_wqe, profile.Has(kEnhancedMpw)},
              {cap::wqe_vlan_insert, profile.min_inline == 0},
              {cap::wqe_inline_mode, profile.min_inline == 0 ? kInlineNotRequired : 0}});
}

void FlowTables(Bits page, const Profile& profile) {
  namespace cap = prm::flow_table_prop_layout;
  namespace kinds = prm::flow_table_nic_cap;
  page.Set(kinds::nic_rx_multi_path_tirs, 1);
  page.Set(kinds::allow_sniffer_and_nic_rx_shared_tir, 1);
  for (const Field kind :
       {kinds::flow_table_properties_nic_receive, kinds::flow_table_properties_nic_receive_sniffer,
        kinds::flow_table_properties_nic_transmit_sniffer}) {
    Fill(page.At(kind), {{cap::ft_support},
                         {cap::flow_counter, profile.Has(kFlowCounters)},
                         {cap::flow_modify_en},
                         {cap::modify_root},
                         {cap::identified_miss_table_mode},
                         {cap::flow_table_modify},
                         {cap::log_max_ft_size, 22},
                         {cap::max_ft_level, 127},
                         {cap::log_max_destination, 6},
                         {cap::log_max_flow_counter, 1}});
    page.At(kind)
        .At(cap::ft_field_support)
        .Set(prm::flow_table_fields_supported::outer_ip_version, 1);
  }
}

}  // namespace

std::map<CapabilityPage, Frame> Capabilities(const Options& options, const Profile& profile) {
  std::map<CapabilityPage, Frame> pages;
  const auto add = [&](CapabilityPage page) {
    return Bits(pages[page] = Frame(kCapabilityPageBytes));
  };
  General(add(CapabilityPage::kGeneral), options, profile);
  Ethernet(add(CapabilityPage::kEthernet), profile);
  FlowTables(add(CapabilityPage::kFlowTables), profile);
  // Compare-and-swap and fetch-and-add, on 8 bytes in the host's order.
  Fill(add(CapabilityPage::kAtomic),
       {{prm::atomic_caps::atomic_operations, 3},
        {prm::atomic_caps::atomic_size_qp, 8},
        {prm::atomic_caps::atomic_req_8B_endianness_mode},
        {prm::atomic_caps::supported_atomic_req_8B_endianness_mode_1}});
  // RoCE versions 1 and 2, over any network layer.
  Fill(add(CapabilityPage::kRoce), {{prm::roce_cap::l3_type, 7},
                                    {prm::roce_cap::roce_version, 5},
                                    {prm::roce_cap::r_roce_dest_udp_port, 4791},
                                    {prm::roce_cap::roce_address_table_size, 16}});
  return pages;
}

}  // namespace nicsim
