// Who a client is, and whether it is allowed.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <vector>

#include "daemon/util/status.h"
#include "google/protobuf/repeated_ptr_field.h"

namespace nicd {

// As the kernel recorded it when the client connected.
struct Peer {
  static absl::StatusOr<Peer> Of(int socket);

  // "uid 65534".
  std::string User() const;

  pid_t pid = 0;
  uid_t uid = 0;
  std::vector<gid_t> groups;  // With the primary one.
  std::string process;        // Printable ASCII.
};

// By name, or else by number.
absl::StatusOr<uid_t> ResolveUser(const std::string& user);
absl::StatusOr<gid_t> ResolveGroup(const std::string& group);

// Always includes root and the daemon's own user.
class Grant {
 public:
  using Names = google::protobuf::RepeatedPtrField<std::string>;
  static absl::StatusOr<Grant> Resolve(const Names& users, const Names& groups);

  bool Allows(const Peer& peer) const;

 private:
  std::set<uid_t> users_;
  std::set<gid_t> groups_;
};

}  // namespace nicd
