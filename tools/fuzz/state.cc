// A state file is refused for a known reason, or loads as something that can be saved again.
// Sources: daemon/control/state/store.cc daemon/control/spec.cc
#include <zlib.h>

#include "absl/strings/str_cat.h"
#include "daemon/control/spec.h"
#include "daemon/control/state/store.h"
#include "tools/fuzz/require.h"

namespace nicd {
namespace {

template <typename Saved>
bool Load(absl::string_view file, Saved& saved) {
  const absl::Status status = DecodeState(file, saved);
  Require(status.ok() || absl::IsDataLoss(status) || absl::IsFailedPrecondition(status));
  if (!status.ok()) return false;
  const std::string encoded = EncodeState(saved);
  Saved again;
  Require(DecodeState(encoded, again).ok() && EncodeState(again) == encoded);
  if (saved.ByteSizeLong() > 0)
    Require(!DecodeState(encoded.substr(0, encoded.size() - 1), again).ok());
  return true;
}

void Check(absl::string_view file) {
  v1::InterfaceSpec interface;
  if (Load(file, interface)) CheckName("interface", interface.name()).IgnoreError();
  v1::SavedFlow flow;
  if (!Load(file, flow)) return;
  CheckName("flow", flow.spec().name()).IgnoreError();
  ParseRules(flow.spec().rules()).IgnoreError();
  if (CompleteSpec(*flow.mutable_spec()).ok()) {
    Require(flow.spec().queues() > 0 && flow.spec().buffer_bytes() <= kMaxPoolBytes);
  }
}

}  // namespace
}  // namespace nicd

// The input serves as a whole file, and again as the body of a file whose checksum is right.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view input(reinterpret_cast<const char*>(data), size);
  nicd::Check(input);
  nicd::Check(absl::StrCat("nicd-state 1 ", absl::Hex(crc32_z(0, data, size), absl::kZeroPad8),
                           "\n", input));
  return 0;
}
