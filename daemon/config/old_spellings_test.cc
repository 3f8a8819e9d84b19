#include "daemon/config/old_spellings.h"

#include <gmock/gmock.h>

#include "daemon/config/config.h"

namespace nicd::config {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(OldSpellings, StringsAndCommentsAreLeftAlone) {
  std::vector<std::string> warnings;
  const std::string before =
      "a = \"\"\"\nbuffer = 1M\n\"\"\" # it's\nb = '''\nstride = 1k\n'''\n# split = 1k\n";
  EXPECT_EQ(QuoteBareValues(before + "buffer = 2M # \"\r\nethertype = 0x88f7", "f", warnings),
            before + "buffer = \"2M\" # \"\r\nethertype = \"0x88f7\"");
  EXPECT_THAT(warnings, ElementsAre("f:8: write buffer = \"2M\", in quotes, as TOML requires"));
}

TEST(OldSpellings, OpenWithAWarningForEachUse) {
  Names names;
  const Config config =
      ParseConfig("[[flow]]\nudp = 5\nbuffer = 8M\nallow_user = 'Root'\n", "f", names).value();
  EXPECT_EQ(config.declared.flows[0].spec.buffer_bytes(), 8U << 20);
  EXPECT_THAT(config.declared.flows[0].spec.allow_users(), ElementsAre("root"));
  EXPECT_THAT(config.warnings,
              ElementsAre(HasSubstr("f:3: write buffer"), HasSubstr("f:4: there is no 'Root'")));
}

}  // namespace
}  // namespace nicd::config
