/* Prints a line for each packet of a flow.   cc minimal.c -lnicd && ./a.out FLOW */
#include <nicd/nicd.h>
#include <stdio.h>

/* Returns the exit status. */
static int print_packets(nicd_reader* reader) {
  for (;;) {
    nicd_entry entries[NICD_MAX_LINKS];
    const int count = nicd_receive_wait(reader, entries, NICD_MAX_LINKS, NICD_FOREVER);
    if (count == NICD_E_INTERRUPTED) continue;
    if (count < 0) {
      fprintf(stderr, "%s\n", nicd_last_error(reader));
      return 1;
    }
    for (const nicd_entry* at = entries; at < entries + count; at += nicd_packet_links(at)) {
      nicd_udp udp;
      if (at->flags & NICD_END) {
        printf("end: %s\n", nicd_end_reason_name(at->reason));
        return at->reason != NICD_END_FLOW_REMOVED && at->reason != NICD_END_OF_INPUT;
      }
      if (at->flags & NICD_RESET) {
        puts("nicd restarted");
      } else if (at->flags & NICD_GAP) {
        printf("lost %llu: %s\n", (unsigned long long)nicd_gap_lost(at),
               nicd_gap_reason_name(at->reason));
      } else if (nicd_packet_udp(at, &udp) == NICD_OK) {
        printf("%zu bytes, UDP to port %u\n", nicd_packet_length(at), udp.destination_port);
      } else {
        printf("%zu bytes\n", nicd_packet_length(at));
      }
    }
    nicd_release_all(reader);
    fflush(stdout);
  }
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: minimal FLOW\n", stderr);
    return 2;
  }
  nicd_reader* reader;
  nicd_error error;
  if (nicd_attach(argv[1], NULL, &reader, &error) != NICD_OK) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  fprintf(stderr, "listening on %s\n", argv[1]);
  const int status = print_packets(reader);
  nicd_detach(reader);
  return status;
}
