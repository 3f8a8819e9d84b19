#include "base/size.h"

#include <gtest/gtest.h>

namespace nicd {
namespace {

TEST(Size, ReadsEverySpelling) {
  for (const char* text : {"67108864", "67108864B", "65536k", "64M", "64m", "64MB", "64MiB",
                           "64 MiB", " 64 mib ", "064M"}) {
    EXPECT_EQ(ParseSize(text).value_or(0), 64u << 20) << text;
  }
  EXPECT_EQ(ParseSize("1g").value_or(0), 1u << 30);
  EXPECT_EQ(ParseSize("2T").value_or(0), uint64_t{2} << 40);
}

TEST(Size, RefusesWhatIsNotASize) {
  for (const char* text : {"", " ", "M", "-1", "+1", "1.5G", "64X", "64MM", "6 4", "0x10", "1iB"}) {
    EXPECT_NE(ParseSize(text).status().message().find("is not a size"), std::string::npos) << text;
  }
  EXPECT_EQ(ParseSize("\x1b[2J").status().message().find('\x1b'), std::string::npos);
}

TEST(Size, RefusesOverflow) {
  EXPECT_EQ(ParseSize("18446744073709551615").value_or(0), UINT64_MAX);
  EXPECT_TRUE(ParseSize("16777215T").ok());
  for (const char* text : {"18446744073709551616", "16777216T"}) {
    EXPECT_NE(ParseSize(text).status().message().find("too large"), std::string::npos) << text;
  }
}

TEST(Size, FormatsExactly) {
  EXPECT_EQ(FormatSize(0), "0 B");
  EXPECT_EQ(FormatSize(1025), "1025 B");
  EXPECT_EQ(FormatSize(1536 << 10), "1536 KiB");
  EXPECT_EQ(FormatSize(64 << 20), "64 MiB");
  for (int shift = 0; shift < 62; ++shift) {
    const uint64_t bytes = uint64_t{3} << shift;
    EXPECT_EQ(ParseSize(FormatSize(bytes)).value_or(0), bytes);
  }
}

}  // namespace
}  // namespace nicd
