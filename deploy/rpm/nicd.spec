# `./dev package` has already built everything, and defines nicd_stage, nicd_version, nicd_packager,
# nicd_date and nicd_bundled, a pattern for the sonames of the bundled libraries.
%global __provides_exclude_from ^/usr/lib/nicd/
%global __requires_exclude ^(%{nicd_bundled})
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.zstdio

Name: nicd
Version: %{nicd_version}
Release: 1
Summary: Daemon that hands network packets to unprivileged processes
License: LicenseRef-nicd
Group: System Environment/Daemons
Packager: %{nicd_packager}
Requires(post): systemd

%description
nicd owns ConnectX cards, or any device through AF_XDP, and hands their
packets to ordinary processes through shared memory.

This package has the daemon, its systemd service, its command-line tools, the
client libraries with their headers, and a software model of the card.

%prep

%build

%install
cp -a "%{nicd_stage}/." "%{buildroot}"

%post
/sbin/ldconfig || :
systemd-sysusers /usr/lib/sysusers.d/nicd.conf || :
if [ "$1" -eq 1 ]; then
  systemctl --no-reload preset nicd.service || :
fi

%preun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
  systemctl disable --now nicd.service || :
fi

%postun
/sbin/ldconfig || :
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  if [ "$1" -ge 1 ]; then
    systemctl try-restart nicd.service || :
  fi
fi

%files
%dir /etc/nicd
%config(noreplace) /etc/nicd/nicd.toml
/usr/bin/*
/usr/include/nicd
/usr/lib/nicd
/usr/lib/systemd/system/nicd.service
/usr/lib/sysusers.d/nicd.conf
/usr/lib64/cmake/nicd
/usr/lib64/libnicd*
/usr/lib64/pkgconfig/*
/usr/lib64/wireshark/extcap/nicd
/usr/share/bash-completion/completions/*
%doc /usr/share/doc/nicd
%license /usr/share/licenses/nicd
%doc /usr/share/man/man1/*

%changelog
* %{nicd_date} %{nicd_packager} - %{nicd_version}-1
- Built from the project's git history, which lists the changes.
