#!/bin/bash
# The shared library needs libc alone and exports what its header declares; C99 can use both forms.
set -euo pipefail

if [[ ${1-} == sanitized ]]; then
  echo "skipped: this build of the library needs the sanitizer runtime"
  exit 0
fi

# check LIBRARY NEEDED HEADER...
check() {
  local library=$1
  dynamic() { readelf -d "$library" | sed -n "s/.*($1).*\[\(.*\)\]/\1/p" | sort | xargs; }
  diff <(basename "$library") <(dynamic SONAME)
  diff <(echo "$2") <(dynamic NEEDED)
  diff <(grep -ohP '^NICD_API .*?\Knicd_\w+(?=\()' "${@:3}" | sort) \
    <(nm -D --defined-only "$library" | awk '$2 != "A" { print $3 }' | sed 's/@@NICD_[A-Z_0-9.]*$/ /' |
      sed 's/[^ ]$/& (unversioned)/; s/ $//' | sort)
  if nm -D --undefined-only "$library" | grep -E ' (_Z|pthread_create|clone)'; then exit 1; fi
}
library=client/libnicd.so.1
check $library libc.so.6 client/include/nicd/{nicd,send}.h
check client/streams/libnicd-streams.so.1 "libc.so.6 libnicd.so.1" client/include/nicd/streams.h

cat >"$TEST_TMPDIR/user.c" <<'C'
#include <nicd/streams.h>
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
