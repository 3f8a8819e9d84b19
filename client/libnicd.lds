/* A released node never changes: new functions go in a new one. */
NICD_1 {
  global:
    nicd_arm;
    nicd_attach;
    nicd_attach_dmabuf;
    nicd_build_udp;
    nicd_detach;
    nicd_end_reason_name;
    nicd_entry_offset;
    nicd_fd;
    nicd_gap_reason_name;
    nicd_get_info;
    nicd_get_region;
    nicd_get_totals;
    nicd_last_error;
    nicd_packet_copy;
    nicd_packet_udp;
    nicd_pin_regions;
    nicd_receive;
    nicd_receive_spin;
    nicd_receive_wait;
    nicd_release;
    nicd_release_all;
    nicd_send;
    nicd_sender_alloc;
    nicd_sender_arm;
    nicd_sender_close;
    nicd_sender_completed;
    nicd_sender_fd;
    nicd_sender_flush;
    nicd_sender_get_info;
    nicd_sender_last_error;
    nicd_sender_open;
    nicd_sender_outcome;
    nicd_sender_wait;
    nicd_set_region_base;
    nicd_strerror;
    nicd_unpin_regions;
  local:
    *;
};

NICD_2 {
  global:
    nicd_free_flows;
    nicd_get_counters;
    nicd_get_indexes;
    nicd_list_flows;
    nicd_skip;
    nicd_subscribe;
    nicd_unsubscribe;
} NICD_1;
