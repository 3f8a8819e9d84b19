// The table of settings agrees with nicd.proto.
#include "proto/settings.h"

#include <gtest/gtest.h>

#include <set>

#include "proto/nicd.pb.h"

namespace nicd {
namespace {

template <typename Spec, typename Request>
void Check(std::span<const Setting> settings, const std::string& other_field) {
  std::set<std::string> fields = {other_field};
  for (const Setting& setting : settings) {
    SCOPED_TRACE(setting.key);
    ASSERT_TRUE(Spec::descriptor()->FindFieldByName(setting.field));
    EXPECT_TRUE(fields.insert(setting.field).second);
    const Setting::Value value = setting.Parse("2").value();
    Spec spec;
    EXPECT_FALSE(setting.IsSet(spec));
    ASSERT_TRUE(setting.Put(value, spec).ok());
    EXPECT_TRUE(setting.Get(spec) == value);
    if (setting.change_help == nullptr) continue;
    ASSERT_TRUE(Request::descriptor()->FindFieldByName(setting.field));
    Request request;
    Spec changed;
    ASSERT_TRUE(setting.Put(value, request).ok());
    ApplyChanges(settings, request, changed);
    EXPECT_EQ(changed.SerializeAsString(), spec.SerializeAsString());
  }
  EXPECT_EQ(static_cast<int>(fields.size()), Spec::descriptor()->field_count())
      << "a field has no row";
}

TEST(Settings, OfAFlow) { Check<v1::FlowSpec, v1::SetFlowRequest>(FlowSettings(), "rules"); }

TEST(Settings, OfAnInterface) {
  Check<v1::InterfaceSpec, v1::SetInterfaceRequest>(InterfaceSettings(), "device");
}

}  // namespace
}  // namespace nicd
