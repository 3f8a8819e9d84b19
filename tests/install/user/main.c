/* A user's program. It succeeds if the library reports that no daemon is there. */
#include <nicd/nicd.h>
#include <stdio.h>

int main(void) {
  nicd_reader* reader;
  nicd_error error;
  const int status = nicd_attach("feed", NULL, &reader, &error);
  if (status != NICD_E_NO_DAEMON) fprintf(stderr, "nicd_attach: %s\n", nicd_strerror(status));
  return status != NICD_E_NO_DAEMON;
}
