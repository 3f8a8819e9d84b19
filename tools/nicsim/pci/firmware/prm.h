// Where the fields that the model uses lie in the card's structures, and its opcodes. Each has its
// name in Linux's include/linux/mlx5/mlx5_ifc.h: prm::cqc::oi is `oi` of struct mlx5_ifc_cqc_bits,
// and prm::op::NOP is MLX5_CMD_OP_NOP. A width of 0 marks an array that ends its command.
#pragma once

#include "tools/nicsim/pci/firmware/bits.h"

namespace nicsim::prm {

namespace op {
enum : uint16_t {
  QUERY_HCA_CAP = 0x100,
  QUERY_ADAPTER = 0x101,
  INIT_HCA = 0x102,
  TEARDOWN_HCA = 0x103,
  ENABLE_HCA = 0x104,
  DISABLE_HCA = 0x105,
  QUERY_PAGES = 0x107,
  MANAGE_PAGES = 0x108,
  SET_HCA_CAP = 0x109,
  QUERY_ISSI = 0x10a,
  SET_ISSI = 0x10b,
  CREATE_MKEY = 0x200,
  DESTROY_MKEY = 0x202,
  QUERY_SPECIAL_CONTEXTS = 0x203,
  CREATE_EQ = 0x301,
  DESTROY_EQ = 0x302,
  CREATE_CQ = 0x400,
  DESTROY_CQ = 0x401,
  MODIFY_CQ = 0x403,
  CREATE_QP = 0x500,
  DESTROY_QP = 0x501,
  RST2INIT_QP = 0x502,
  INIT2RTR_QP = 0x503,
  RTR2RTS_QP = 0x504,
  RTS2RTS_QP = 0x505,
  TO_ERR_QP = 0x507,
  TO_RST_QP = 0x50a,
  QUERY_QP = 0x50b,
  INIT2INIT_QP = 0x50e,
  CREATE_XRC_SRQ = 0x705,
  DESTROY_XRC_SRQ = 0x706,
  QUERY_VPORT_STATE = 0x750,
  MODIFY_VPORT_STATE = 0x751,
  QUERY_NIC_VPORT_CONTEXT = 0x754,
  MODIFY_NIC_VPORT_CONTEXT = 0x755,
  SET_ROCE_ADDRESS = 0x761,
  QUERY_HCA_VPORT_PKEY = 0x765,
  QUERY_VNIC_ENV = 0x76f,
  QUERY_VPORT_COUNTER = 0x770,
  ALLOC_Q_COUNTER = 0x771,
  DEALLOC_Q_COUNTER = 0x772,
  QUERY_Q_COUNTER = 0x773,
  ALLOC_PD = 0x800,
  DEALLOC_PD = 0x801,
  ALLOC_UAR = 0x802,
  DEALLOC_UAR = 0x803,
  ACCESS_REG = 0x805,
  NOP = 0x80d,
  ALLOC_XRCD = 0x80e,
  DEALLOC_XRCD = 0x80f,
  ALLOC_TRANSPORT_DOMAIN = 0x816,
  DEALLOC_TRANSPORT_DOMAIN = 0x817,
  QUERY_CONG_STATISTICS = 0x826,
  ADD_VXLAN_UDP_DPORT = 0x827,
  DELETE_VXLAN_UDP_DPORT = 0x828,
  CREATE_LAG = 0x840,
  MODIFY_LAG = 0x841,
  DESTROY_LAG = 0x843,
  CREATE_VPORT_LAG = 0x844,
  DESTROY_VPORT_LAG = 0x845,
  CREATE_TIR = 0x900,
  MODIFY_TIR = 0x901,
  DESTROY_TIR = 0x902,
  CREATE_SQ = 0x904,
  MODIFY_SQ = 0x905,
  DESTROY_SQ = 0x906,
  QUERY_SQ = 0x907,
  CREATE_RQ = 0x908,
  MODIFY_RQ = 0x909,
  DESTROY_RQ = 0x90a,
  QUERY_RQ = 0x90b,
  CREATE_RMP = 0x90c,
  DESTROY_RMP = 0x90e,
  SET_DELAY_DROP_PARAMS = 0x910,
  CREATE_TIS = 0x912,
  MODIFY_TIS = 0x913,
  DESTROY_TIS = 0x914,
  CREATE_RQT = 0x916,
  MODIFY_RQT = 0x917,
  DESTROY_RQT = 0x918,
  SET_FLOW_TABLE_ROOT = 0x92f,
  CREATE_FLOW_TABLE = 0x930,
  DESTROY_FLOW_TABLE = 0x931,
  CREATE_FLOW_GROUP = 0x933,
  DESTROY_FLOW_GROUP = 0x934,
  SET_FLOW_TABLE_ENTRY = 0x936,
  DELETE_FLOW_TABLE_ENTRY = 0x938,
  ALLOC_FLOW_COUNTER = 0x939,
  DEALLOC_FLOW_COUNTER = 0x93a,
  QUERY_FLOW_COUNTER = 0x93b,
  MODIFY_FLOW_TABLE = 0x93c,
};
}  // namespace op

namespace access_register_in {
inline constexpr Field register_id{0x50, 16}, register_data{0x80, 0};
}

namespace access_register_out {
inline constexpr Field register_data{0x80, 0};
}

namespace ads {
inline constexpr Field tclass{0x64, 8}, vhca_port_num{0x128, 8}, rmac_31_0{0x140, 32};
}

namespace alloc_flow_counter_in {
inline constexpr Field flow_counter_bulk{0x78, 8};
}

namespace atomic_caps {
inline constexpr Field atomic_req_8B_endianness_mode{0x40, 2},
    supported_atomic_req_8B_endianness_mode_1{0x46, 1}, atomic_operations{0x90, 16},
    atomic_size_qp{0xb0, 16};
}

namespace cmd_hca_cap {
inline constexpr Field log_max_srq_sz{0x80, 8}, log_max_qp_sz{0x88, 8}, log_max_qp{0x9b, 5},
    log_max_srq{0xab, 5}, log_max_cq_sz{0xc8, 8}, relaxed_ordering_write_umr{0xd0, 1},
    log_max_cq{0xdb, 5}, log_max_eq_sz{0xe0, 8}, relaxed_ordering_write{0xe8, 1},
    log_max_mkey{0xea, 6}, log_max_eq{0xfc, 4}, log_max_mrw_sz{0x109, 7},
    umr_extended_translation_offset{0x118, 1}, log_max_klm_list_size{0x11a, 6},
    log_max_ra_req_qp{0x14a, 6}, log_max_ra_res_qp{0x15a, 6}, end_pad{0x160, 1},
    vport_counters{0x181, 1}, modify_rq_counter_set_id{0x184, 1}, rq_delay_drop{0x185, 1},
    max_qp_cnt{0x186, 10}, vport_group_manager{0x1a0, 1}, nic_flow_table{0x1a6, 1},
    port_type{0x1b6, 2}, num_ports{0x1b8, 8}, log_max_msg{0x1c3, 5}, max_tc{0x1cc, 4},
    general_notification_event{0x1d2, 1}, cqe_version{0x1fc, 4}, striding_rq{0x201, 1},
    wq_signature{0x214, 1}, sctr_data_cqe{0x215, 1}, qos{0x21b, 1}, eth_net_offloads{0x21c, 1},
    roce{0x21d, 1}, atomic{0x21e, 1}, cq_oi{0x220, 1}, cq_resize{0x221, 1}, cq_moderation{0x222, 1},
    pg{0x227, 1}, xrc{0x23c, 1}, ud{0x23d, 1}, rc{0x23f, 1}, uar_sz{0x24a, 6}, log_pg_sz{0x258, 8},
    bf{0x260, 1}, log_bf_reg_size{0x26b, 5}, lag_master{0x27b, 1}, num_lag_ports{0x27c, 4},
    max_wqe_sz_sq{0x290, 16}, max_wqe_sz_rq{0x2b0, 16}, flow_counter_bulk_alloc{0x310, 8},
    log_max_transport_domain{0x323, 5}, log_max_pd{0x32b, 5}, log_max_xrcd{0x33b, 5},
    max_flow_counter_15_0{0x350, 16}, log_max_rq{0x363, 5}, log_max_sq{0x36b, 5},
    log_max_tir{0x373, 5}, log_max_tis{0x37b, 5}, log_max_rmp{0x383, 5}, log_max_rqt{0x38b, 5},
    log_max_rqt_size{0x393, 5}, ext_stride_num_range{0x3a0, 1}, log_max_stride_sz_rq{0x3a3, 5},
    log_min_stride_sz_rq{0x3ab, 5}, log_max_wq_sz{0x3db, 5}, log_max_vlan_list{0x3eb, 5},
    log_max_current_mc_list{0x3f3, 5}, log_max_current_uc_list{0x3fb, 5}, sq_ts_format{0x440, 2},
    rq_ts_format{0x442, 2}, device_frequency_mhz{0x4c0, 32}, device_frequency_khz{0x4e0, 32},
    mini_cqe_resp_stride_index{0x5bc, 1}, cqe_compression_128{0x5be, 1}, cqe_compression{0x5bf, 1},
    cqe_compression_max_num{0x5d0, 16};
}

namespace cqc {
inline constexpr Field cqe_sz{0x8, 3}, oi{0xe, 1}, cqe_comp_en{0x11, 1},
    mini_cqe_res_format{0x12, 2}, page_offset{0x54, 6}, log_cq_size{0x63, 5}, uar_page{0x68, 24},
    c_eqn_or_apu_element{0xa0, 32}, log_page_size{0xc3, 5}, dbr_addr{0x1c0, 64};
}

namespace create_cq_in {
inline constexpr Field cq_context{0x80, 512}, pas{0x880, 0};
}

namespace create_eq_in {
inline constexpr Field eq_context_entry{0x80, 512}, event_bitmask{0x2c0, 256}, pas{0x880, 0};
}

namespace create_flow_group_in {
inline constexpr Field start_flow_index{0xe0, 32}, end_flow_index{0x120, 32},
    match_criteria{0x200, 4096};
}

namespace create_flow_table_in {
inline constexpr Field flow_table_context{0xc0, 320};
}

namespace create_lag_in {
inline constexpr Field ctx{0x40, 64};
}

namespace create_mkey_in {
inline constexpr Field memory_key_mkey_entry{0x80, 512},
    translations_octword_actual_size{0x300, 32}, klm_pas_mtt{0x880, 0};
}

namespace create_qp_in {
inline constexpr Field qpc{0xc0, 1856}, pas{0x880, 0};
}

namespace create_rq_in {
inline constexpr Field ctx{0x100, 1920};
}

namespace create_rqt_in {
inline constexpr Field rqt_context{0x100, 1920};
}

namespace create_sq_in {
inline constexpr Field ctx{0x100, 1920};
}

namespace create_tir_in {
inline constexpr Field ctx{0x100, 1920};
}

namespace create_tis_in {
inline constexpr Field ctx{0x100, 1280};
}

namespace delete_fte_in {
inline constexpr Field flow_index{0x100, 32};
}

namespace destroy_flow_group_in {
inline constexpr Field group_id{0xc0, 32};
}

namespace eqc {
inline constexpr Field page_offset{0x54, 6}, log_eq_size{0x63, 5}, uar_page{0x68, 24},
    intr{0xb4, 12}, log_page_size{0xc3, 5};
}

namespace eth_2863_cntrs_grp_data_layout {
inline constexpr Field if_in_discards_high{0x80, 32};
}

namespace eth_802_3_cntrs_grp_data_layout {
inline constexpr Field a_frames_transmitted_ok_high{0x0, 32}, a_frames_received_ok_high{0x40, 32};
}

namespace flow_context {
inline constexpr Field group_id{0x20, 32}, flow_tag{0x48, 24}, action{0x70, 16},
    destination_list_size{0x88, 24}, flow_counter_list_size{0xa8, 24}, match_value{0x200, 4096},
    destination{0x1800, 0};
}

namespace flow_table_context {
inline constexpr Field table_miss_action{0x4, 4}, level{0x8, 8}, log_size{0x18, 8},
    table_miss_id{0x28, 24}, lag_master_next_table_id{0x48, 24};
}

namespace flow_table_fields_supported {
inline constexpr Field outer_ip_version{0x3, 1};
}

namespace flow_table_nic_cap {
inline constexpr Field nic_rx_multi_path_tirs{0x0, 1}, allow_sniffer_and_nic_rx_shared_tir{0x2, 1},
    flow_table_properties_nic_receive{0x200, 512},
    flow_table_properties_nic_receive_sniffer{0x600, 512},
    flow_table_properties_nic_transmit_sniffer{0xc00, 512};
}

namespace flow_table_prop_layout {
inline constexpr Field ft_support{0x0, 1}, flow_counter{0x2, 1}, flow_modify_en{0x3, 1},
    modify_root{0x4, 1}, identified_miss_table_mode{0x5, 1}, flow_table_modify{0x6, 1},
    log_max_ft_size{0x22, 6}, max_ft_level{0x38, 8}, log_max_flow_counter{0x90, 8},
    log_max_destination{0x98, 8}, ft_field_support{0x100, 128};
}

namespace fte_match_param {
inline constexpr Field misc_parameters{0x200, 512}, inner_headers{0x400, 512};
}

namespace fte_match_set_lyr_2_4 {
inline constexpr Field smac_47_16{0x0, 32}, ethertype{0x30, 16}, dmac_47_16{0x40, 32},
    first_prio{0x70, 3}, ip_protocol{0x80, 8}, ip_dscp{0x88, 6}, cvlan_tag{0x90, 1},
    svlan_tag{0x91, 1}, frag{0x92, 1}, ip_version{0x93, 4}, tcp_sport{0xa0, 16},
    tcp_dport{0xb0, 16}, udp_sport{0xe0, 16}, udp_dport{0xf0, 16}, src_ipv4_src_ipv6{0x100, 128},
    dst_ipv4_dst_ipv6{0x180, 128};
}

namespace fte_match_set_misc {
inline constexpr Field outer_ipv6_flow_label{0xec, 20};
}

namespace init2rtr_qp_in {
inline constexpr Field qpc{0xc0, 1856};
}

namespace lagc {
inline constexpr Field tx_remap_affinity_2{0x34, 4}, tx_remap_affinity_1{0x3c, 4};
}

namespace mkc {
inline constexpr Field free{0x1, 1}, access_mode_4_2{0x3, 3}, relaxed_ordering_write{0xd, 1},
    umr_en{0x10, 1}, a{0x11, 1}, rw{0x12, 1}, rr{0x13, 1}, lw{0x14, 1}, access_mode_1_0{0x16, 2},
    mkey_7_0{0x38, 8}, length64{0x60, 1}, pd{0x68, 24}, start_addr{0x80, 64}, len{0xc0, 64},
    translations_octword_size{0x1a0, 32}, log_page_size{0x1db, 5};
}

namespace modify_flow_table_in {
inline constexpr Field flow_table_context{0xc0, 320};
}

namespace modify_lag_in {
inline constexpr Field ctx{0x80, 64};
}

namespace modify_rq_in {
inline constexpr Field rq_state{0x40, 4}, modify_bitmask{0x80, 64}, ctx{0x100, 1920};
}

namespace modify_rqt_in {
inline constexpr Field ctx{0x100, 1920};
}

namespace modify_sq_in {
inline constexpr Field sq_state{0x40, 4}, modify_bitmask{0x80, 64}, ctx{0x100, 1920};
}

namespace modify_tir_bitmask {
inline constexpr Field hash{0x3d, 1};
}

namespace modify_tir_in {
inline constexpr Field bitmask{0x80, 64}, ctx{0x100, 1920};
}

namespace modify_tis_bitmask {
inline constexpr Field lag_tx_port_affinity{0x3d, 1};
}

namespace modify_tis_in {
inline constexpr Field bitmask{0x80, 64}, ctx{0x100, 1280};
}

namespace nic_vport_context {
inline constexpr Field mtu{0x130, 16}, system_image_guid{0x140, 64}, port_guid{0x180, 64},
    node_guid{0x1c0, 64}, permanent_address{0x7a0, 64};
}

namespace paos_reg {
inline constexpr Field admin_status{0x14, 4}, oper_status{0x1c, 4};
}

namespace per_protocol_networking_offload_caps {
inline constexpr Field csum_cap{0x0, 1}, vlan_cap{0x1, 1}, lro_cap{0x2, 1}, wqe_vlan_insert{0x7, 1},
    self_lb_en_modifiable{0x8, 1}, max_lso_cap{0xb, 5}, wqe_inline_mode{0x12, 2},
    rss_ind_tbl_cap{0x14, 4}, scatter_fcs{0x19, 1}, enhanced_multi_pkt_send_wqe{0x1a, 1},
    tunnel_stateless_gre{0x1e, 1}, tunnel_stateless_vxlan{0x1f, 1};
}

namespace pkey {
inline constexpr Field pkey{0x10, 16};
}

namespace pmtu_reg {
inline constexpr Field max_mtu{0x20, 16}, admin_mtu{0x40, 16}, oper_mtu{0x60, 16};
}

namespace ppcnt_reg {
inline constexpr Field grp{0x1a, 6}, counter_set{0x40, 1984};
}

namespace ptys_reg {
inline constexpr Field eth_proto_capability{0x60, 32}, eth_proto_admin{0xc0, 32},
    eth_proto_oper{0x120, 32};
}

namespace qpc {
inline constexpr Field state{0x0, 4}, st{0x8, 8}, pd{0x28, 24}, log_rq_size{0x49, 4},
    log_rq_stride{0x4d, 3}, no_sq{0x50, 1}, log_sq_size{0x51, 4}, uar_page{0x68, 24},
    user_index{0x88, 24}, log_page_size{0xa3, 5}, remote_qpn{0xa8, 24},
    primary_address_path{0xc0, 352}, cqn_snd{0x3e8, 24}, rre{0x490, 1}, rwe{0x491, 1},
    rae{0x492, 1}, page_offset{0x494, 6}, cqn_rcv{0x4e8, 24}, dbr_addr{0x500, 64},
    rq_type{0x565, 3}, cs_res{0x638, 8};
}

namespace query_adapter_out {
inline constexpr Field query_adapter_struct{0x80, 2048};
}

namespace query_adapter_param_block {
inline constexpr Field ieee_vendor_id{0xc8, 24}, vsd_vendor_id{0xf0, 16},
    vsd_contd_psid{0x780, 128};
}

namespace query_flow_counter_in {
inline constexpr Field flow_counter_id{0xe0, 32};
}

namespace query_flow_counter_out {
inline constexpr Field flow_statistics{0x80, 0};
}

namespace query_hca_cap_out {
inline constexpr Field capability{0x80, 32768};
}

namespace query_hca_vport_pkey_out {
inline constexpr Field pkey{0x80, 0};
}

namespace query_issi_out {
inline constexpr Field supported_issi_dw0{0x360, 32};
}

namespace query_nic_vport_context_out {
inline constexpr Field nic_vport_context{0x80, 2048};
}

namespace query_q_counter_in {
inline constexpr Field counter_set_id{0xf8, 8};
}

namespace query_q_counter_out {
inline constexpr Field out_of_buffer{0x180, 32};
}

namespace query_qp_out {
inline constexpr Field qpc{0xc0, 1856};
}

namespace query_rq_out {
inline constexpr Field rq_context{0x100, 1920};
}

namespace query_sq_out {
inline constexpr Field sq_context{0x100, 1920};
}

namespace query_vport_state_out {
inline constexpr Field admin_state{0x78, 4}, state{0x7c, 4};
}

namespace roce_cap {
inline constexpr Field l3_type{0x8c, 4}, roce_version{0x98, 8}, r_roce_dest_udp_port{0xb0, 16},
    roce_address_table_size{0xf0, 16};
}

namespace rqc {
inline constexpr Field delay_drop_en{0x1, 1}, scatter_fcs{0x2, 1}, vsd{0x3, 1}, mem_rq_type{0x4, 4},
    state{0x8, 4}, user_index{0x28, 24}, cqn{0x48, 24}, counter_set_id{0x60, 8}, wq{0x180, 1536};
}

namespace rqtc {
inline constexpr Field rqt_max_size{0xb0, 16}, rqt_actual_size{0xd0, 16}, rq_num{0x780, 0};
}

namespace rx_hash_field_select {
inline constexpr Field l3_prot_type{0x0, 1}, l4_prot_type{0x1, 1}, selected_fields{0x2, 30};
}

namespace set_fte_in {
inline constexpr Field table_type{0x80, 8}, table_id{0xa8, 24}, flow_index{0x100, 32},
    flow_context{0x200, 6144};
}

namespace set_hca_cap_in {
inline constexpr Field capability{0x80, 32768};
}

namespace sqc {
inline constexpr Field state{0x8, 4}, user_index{0x28, 24}, cqn{0x48, 24}, tis_lst_sz{0x100, 16},
    tis_num_0{0x168, 24}, wq{0x180, 1536};
}

namespace tirc {
inline constexpr Field disp_type{0x20, 4}, packet_merge_mask{0x94, 4}, inline_rqn{0xe8, 24},
    tunneled_offload_en{0x102, 1}, indirect_table{0x108, 24}, rx_hash_fn{0x120, 4},
    transport_domain{0x128, 24}, rx_hash_toeplitz_key{0x140, 320},
    rx_hash_field_selector_outer{0x280, 32}, rx_hash_field_selector_inner{0x2a0, 32};
}

namespace tisc {
inline constexpr Field strict_lag_tx_port_affinity{0x0, 1}, lag_tx_port_affinity{0x4, 4},
    transport_domain{0x128, 24};
}

namespace traffic_counter {
inline constexpr Field packets{0x0, 64}, octets{0x40, 64};
}

namespace wq {
inline constexpr Field wq_type{0x0, 4}, wq_signature{0x4, 1}, end_padding_mode{0x5, 2},
    page_offset{0x2b, 5}, pd{0x48, 24}, uar_page{0x68, 24}, dbr_addr{0x80, 64},
    log_wq_stride{0x10c, 4}, log_wq_pg_sz{0x113, 5}, log_wq_sz{0x11b, 5},
    log_wqe_num_of_strides{0x134, 4}, two_byte_shift_en{0x138, 1}, log_wqe_stride_size{0x13d, 3},
    pas{0x600, 0};
}

}  // namespace nicsim::prm
