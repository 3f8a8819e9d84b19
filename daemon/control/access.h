// Who a client is, and whether it is allowed.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/status.h"
#include "google/protobuf/repeated_ptr_field.h"

namespace nicd {

// As the kernel recorded it when the client connected.
struct Peer {
  static absl::StatusOr<Peer> Of(int socket);

  // "uid 65534".
  std::string User() const;

  // Root, or the daemon's own user.
  bool IsTrusted() const;

  pid_t pid = 0;
  uid_t uid = 0;
  std::vector<gid_t> groups;  // With the primary one.
  std::string process;        // Printable ASCII.
};

// Finds users and groups by name, or else by number. A look-up can take seconds, so each is made
// once, and never on the control thread.
class Names {
 public:
  absl::StatusOr<uid_t> User(const std::string& name);
  absl::StatusOr<gid_t> Group(const std::string& name);

 private:
  std::map<std::string, absl::StatusOr<uid_t>> users_;
  std::map<std::string, absl::StatusOr<gid_t>> groups_;
};

absl::Status CheckGrantSize(size_t names);

// Always includes those who are trusted.
class Grant {
 public:
  using List = google::protobuf::RepeatedPtrField<std::string>;
  static absl::StatusOr<Grant> Resolve(const List& users, const List& groups, Names& names);

  bool Allows(const Peer& peer) const;
  bool Includes(const Grant& other) const;

  // Takes in one user or group through which `grant` allows the peer.
  void AddWhatAllows(const Peer& peer, const Grant& grant);

  bool operator==(const Grant&) const = default;

 private:
  std::set<uid_t> users_;
  std::set<gid_t> groups_;
};

}  // namespace nicd
