// Where the daemon listens on the network, and the files that secure it, checked before use.
#pragma once

#include <optional>
#include <string>

#include "base/status.h"

namespace nicd {

// Accepts IPV4:PORT and [IPV6]:PORT, and returns it in canonical form. `flag` is for the message.
absl::StatusOr<std::string> ParseListenAddress(const std::string& text, absl::string_view flag);

// The errno with which binding to such an address would fail now, or 0.
int BindError(const std::string& address);

struct RemoteEndpoint {
  std::string address;
  // The files' contents, in PEM.
  std::string certificates;
  std::string key;
  std::string client_authorities;
};

// Nothing if `address` is empty. Otherwise all three files must be there and fit together.
absl::StatusOr<std::optional<RemoteEndpoint>> LoadRemoteEndpoint(const std::string& address,
                                                                 const std::string& cert_path,
                                                                 const std::string& key_path,
                                                                 const std::string& client_ca_path);

}  // namespace nicd
