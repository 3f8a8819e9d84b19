#!/bin/bash
# The shared library needs libc alone and exports what its header declares; C99 can use both forms.
set -euo pipefail

if [[ ${1-} == sanitized ]]; then
  echo "skipped: this build of the library needs the sanitizer runtime"
  exit 0
fi

library=client/libnicd.so.1
dynamic() { readelf -d "$library" | sed -n "s/.*($1).*\[\(.*\)\]/\1/p"; }

diff <(echo libnicd.so.1) <(dynamic SONAME)
diff <(echo libc.so.6) <(dynamic NEEDED)
diff <(grep -ohP '^NICD_API .*?\Knicd_\w+(?=\()' client/include/nicd/{nicd,send}.h | sort) \
  <(nm -D --defined-only "$library" | awk '$2 != "A" { print $3 }' | sed 's/@@NICD_[0-9.]*$/ /' |
    sed 's/[^ ]$/& (unversioned)/; s/ $//' | sort)
if nm -D --undefined-only "$library" | grep -E ' (_Z|pthread_create|clone)'; then exit 1; fi

cat >"$TEST_TMPDIR/user.c" <<'C'
#include <nicd/send.h>
int main(void) {
  /* The size of release 0.1.0, with nonsense after it. */
  const nicd_options old = {.size = 40, .name = "\n"};
  nicd_reader* reader;
  return nicd_attach("feed", NULL, &reader, NULL) != NICD_E_NO_DAEMON ||
         nicd_attach("feed", &old, &reader, NULL) != NICD_E_NO_DAEMON;
}
C
for form in "$library" libnicd.a; do
  gcc -std=c99 -pedantic -Wall -Wextra -Werror -Iclient/include "$TEST_TMPDIR/user.c" "$form" \
    -o "$TEST_TMPDIR/user"
  NICD_RUN_DIR=/nonexistent LD_LIBRARY_PATH=client "$TEST_TMPDIR/user"
done
