#!/usr/bin/env bash
# test-suricata         Run Suricata on a flow's two queues, from Debian's backports and without installing it
# shellcheck source=tools/dev/common.bash
source "$(dirname "$0")/common.bash"

need_packages build test
make_scratch
chmod 755 "$scratch" # An unprivileged user runs what is there.
kept=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/suricata
mkdir -p "$kept"/{lists,archives}/partial
printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian %s main\n' \
  bookworm bookworm-backports >"$scratch/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
  -o "Dir::State::Lists=$kept/lists" -o "Dir::Cache=$kept" -o APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --reinstall --no-install-recommends -t bookworm-backports suricata
for package in "$kept"/archives/*.deb; do dpkg-deb --extract "$package" "$scratch/root"; done
bazel test "--test_env=NICD_SURICATA=$scratch/root" //tests/{programs,docs}:suricata_test
