// The suite on a veth pair, with the program in the driver and in the stack.
#include "tests/conformance/suite/conformance.h"

#include "tests/conformance/xdp/veth_rig.h"

namespace nicd::test {
namespace {

const auto* const kNeedsRoot = testing::AddGlobalTestEnvironment(new NeedsRoot);

RigKind Kind(const std::string& rx_mode) {
  return {rx_mode, [rx_mode] { return std::make_unique<VethRig>(rx_mode); }};
}

INSTANTIATE_TEST_SUITE_P(Veth, Conformance, testing::Values(Kind("native"), Kind("generic")),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace nicd::test
