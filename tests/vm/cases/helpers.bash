# Sourced by the cases that run under systemd.
set -eEuo pipefail
export PATH=/usr/sbin:/usr/bin SYSTEMD_PAGER='' SYSTEMD_COLORS=0
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; tail /tmp/reader.out; journalctl -u nicd -n 40 -o cat' ERR

passed() { echo "ok at $SECONDS s: $*"; }
property() { systemctl show --value --property "$1" nicd; }
as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }

eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.3
  done
}
