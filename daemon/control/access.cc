#include "daemon/control/access.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "daemon/control/spec.h"

namespace nicd {
namespace {

template <typename Entry, typename Id>
absl::StatusOr<Id> Resolve(absl::string_view kind, const std::string& name,
                           int (*look_up)(const char*, Entry*, char*, size_t, Entry**),
                           Id Entry::*id) {
  Entry entry = {};
  Entry* found = nullptr;
  std::vector<char> buffer(4096);
  // A group's entry lists all its members.
  while (look_up(name.c_str(), &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < 1 << 26) {
    buffer.resize(buffer.size() * 4);
  }
  if (found != nullptr && name.find('\0') == std::string::npos) return entry.*id;
  if (Id number = 0; absl::SimpleAtoi(name, &number)) return number;
  return Invalid("there is no ", kind, " ", Quoted(name), "; check the spelling, or give a number");
}

}  // namespace

absl::StatusOr<uid_t> Names::User(const std::string& name) {
  if (!users_.contains(name)) users_[name] = Resolve("user", name, getpwnam_r, &passwd::pw_uid);
  return users_[name];
}

absl::StatusOr<gid_t> Names::Group(const std::string& name) {
  if (!groups_.contains(name)) groups_[name] = Resolve("group", name, getgrnam_r, &group::gr_gid);
  return groups_[name];
}

absl::StatusOr<Peer> Peer::Of(int socket) {
  ucred credentials = {};
  socklen_t bytes = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &bytes) != 0)
    return SystemError("SO_PEERCRED");
  Peer peer = {.pid = credentials.pid, .uid = credentials.uid};

  bytes = 0;  // The first call learns the size.
  while (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &bytes) != 0) {
    if (errno != ERANGE) return SystemError("SO_PEERGROUPS");
    peer.groups.resize(bytes / sizeof(gid_t));
  }
  peer.groups.push_back(credentials.gid);
  peer.process = absl::CHexEscape(ReadLine(absl::StrCat("/proc/", peer.pid, "/comm")).value_or(""));
  return peer;
}

// By number: anyone can cause this message, and looking up a name can block on the network.
std::string Peer::User() const { return absl::StrCat("uid ", uid); }

bool Peer::IsTrusted() const { return uid == 0 || uid == geteuid(); }

absl::Status CheckGrantSize(size_t names) {
  if (names <= kMaxGrants) return absl::OkStatus();
  return Invalid("at most ", kMaxGrants,
                 " users and groups can be allowed; put the users in a group");
}

absl::StatusOr<Grant> Grant::Resolve(const List& users, const List& groups, Names& names) {
  NICD_RETURN_IF_ERROR(CheckGrantSize(users.size() + groups.size()));
  Grant grant;
  for (const std::string& user : users) {
    NICD_ASSIGN_OR_RETURN(const uid_t uid, names.User(user));
    grant.users_.insert(uid);
  }
  for (const std::string& group : groups) {
    NICD_ASSIGN_OR_RETURN(const gid_t gid, names.Group(group));
    grant.groups_.insert(gid);
  }
  return grant;
}

bool Grant::Allows(const Peer& peer) const {
  return peer.IsTrusted() || users_.contains(peer.uid) ||
         std::ranges::any_of(peer.groups, [this](gid_t gid) { return groups_.contains(gid); });
}

bool Grant::Includes(const Grant& other) const {
  return std::ranges::includes(users_, other.users_) &&
         std::ranges::includes(groups_, other.groups_);
}

void Grant::AddWhatAllows(const Peer& peer, const Grant& grant) {
  if (Allows(peer)) return;
  const auto group = std::ranges::find_first_of(peer.groups, grant.groups_);
  if (group == peer.groups.end() || grant.users_.contains(peer.uid)) {
    users_.insert(peer.uid);
  } else {
    groups_.insert(*group);
  }
}

}  // namespace nicd
