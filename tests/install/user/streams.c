/* A user's program. It succeeds if the library of streams knows a protocol. */
#include <nicd/streams.h>

int main(void) {
  nicd_protocol protocol = {.size = sizeof protocol};
  return nicd_get_protocol("rtp", &protocol, NULL) != NICD_OK;
}
