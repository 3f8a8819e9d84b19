// The standard services on control.sock. Debian ships no classes for their messages.
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "tests/support/daemon.h"

namespace nicd::test {
namespace {

// A message whose only field is a short string.
std::string Field(int number, const std::string& text) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(text.size())} + text;
}

class Grpc : public testing::Test {
 protected:
  // Returns the first reply, or nothing if the call fails.
  std::string Call(const std::string& method, const std::string& request) {
    grpc::GenericStub stub(grpc::CreateChannel("unix:" + nicd_.run_dir() + "/control.sock",
                                               grpc::InsecureChannelCredentials()));
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kPatience);
    grpc::CompletionQueue completions;
    const grpc::Slice slice(request);
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto call =
        stub.PrepareUnaryCall(&context, method, grpc::ByteBuffer(&slice, 1), &completions);
    call->StartCall();
    call->Finish(&reply, &status, &status);
    completions.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; completions.Next(&tag, &ok);) {
    }
    grpc::Slice bytes;
    if (!status.ok() || !reply.DumpToSingleSlice(&bytes).ok()) return "";
    return {bytes.begin(), bytes.end()};
  }

  Daemon nicd_{{.model = false}};
};

TEST_F(Grpc, HealthSaysServing) {
  const std::string check = "/grpc.health.v1.Health/Check";
  const std::string serving = "\x08\x01";
  EXPECT_EQ(Call(check, Field(1, "")), serving);
  EXPECT_EQ(Call(check, Field(1, "nicd.v1.Control")), serving);
  EXPECT_NE(Call(check, Field(1, "absent")), serving);
}

TEST_F(Grpc, ReflectionDescribesTheControlService) {
  constexpr int kFileContainingSymbol = 4;
  constexpr int kListServices = 7;
  const std::string info = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  EXPECT_TRUE(Contains(Call(info, Field(kListServices, "")), "nicd.v1.Control"));
  EXPECT_TRUE(
      Contains(Call(info, Field(kFileContainingSymbol, "nicd.v1.Control")), "AddFlowRequest"));
}

}  // namespace
}  // namespace nicd::test
