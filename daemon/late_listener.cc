#include "daemon/late_listener.h"

#include "daemon/control/rpc/endpoint.h"
#include "daemon/util/log.h"

namespace nicd {

absl::Status LateListener::Start() {
  if (BindError(address_) != EADDRNOTAVAIL) return listen_();
  log::Warn("cannot listen on ", address_, " yet: this host lacks the address (will keep trying)");
  TryLater();
  return absl::OkStatus();
}

void LateListener::TryLater() {
  constexpr Nanos kInterval = 500 * kMillisecond;
  timer_ = loop_.After(kInterval, [this] {
    const int error = BindError(address_);
    const absl::Status status =
        error == 0 ? listen_() : SystemError("cannot listen on " + address_, error);
    if (status.ok()) return log::Info("listening on ", address_);
    if (error != EADDRNOTAVAIL && !std::exchange(failed_, true))
      log::Error(status.message(), " (will keep trying)");
    TryLater();
  });
}

}  // namespace nicd
