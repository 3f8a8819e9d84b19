#include "tools/nicctl/capture/pcap_writer.h"

#include <gtest/gtest.h>
#include <pcap/pcap.h>
#include <sys/resource.h>

#include <csignal>
#include <memory>

namespace nicd::ctl {
namespace {

struct Record {
  uint64_t nanoseconds;
  size_t length;
  std::vector<uint8_t> bytes;
  bool operator==(const Record&) const = default;
};

class PcapWriterTest : public testing::Test {
 protected:
  void TearDown() override { unlink(path_.c_str()); }

  void Append(PcapWriter& writer, uint64_t nanoseconds, size_t length) {
    const std::span<uint8_t> bytes = writer.Append(nanoseconds, length);
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<uint8_t>(i + length);
    appended_.push_back({nanoseconds, length, {bytes.begin(), bytes.end()}});
  }

  std::vector<Record> ReadWithLibpcap() const {
    char error[PCAP_ERRBUF_SIZE];
    const std::unique_ptr<pcap_t, void (*)(pcap_t*)> file(
        pcap_open_offline_with_tstamp_precision(path_.c_str(), PCAP_TSTAMP_PRECISION_NANO, error),
        pcap_close);
    if (!file) throw std::runtime_error(error);
    EXPECT_EQ(pcap_datalink(file.get()), DLT_EN10MB);
    std::vector<Record> records;
    pcap_pkthdr* header;
    const u_char* data;
    int result;
    while ((result = pcap_next_ex(file.get(), &header, &data)) == 1) {
      records.push_back({header->ts.tv_sec * uint64_t{1'000'000'000} + header->ts.tv_usec,
                         header->len,
                         {data, data + header->caplen}});
    }
    EXPECT_EQ(result, PCAP_ERROR_BREAK) << pcap_geterr(file.get());
    return records;
  }

  const std::string path_ = testing::TempDir() + "/capture-" + std::to_string(getpid());
  std::vector<Record> appended_;
};

TEST_F(PcapWriterTest, LibpcapReadsBackEveryByteAndNanosecond) {
  auto writer = PcapWriter::Open(path_);
  ASSERT_TRUE(writer.ok());
  EXPECT_TRUE(ReadWithLibpcap().empty());
  for (size_t i = 0; i < 500; ++i) {
    Append(*writer, 1'700'000'000'999'999'900 + i, i % 100 == 99 ? 300'000 : 60 + i * 17);
    ASSERT_TRUE(!writer->full() || writer->Flush().ok());
  }
  ASSERT_TRUE(writer->Close().ok());
  EXPECT_EQ(appended_[99].bytes.size(), PcapWriter::kSnapLength);
  EXPECT_EQ(writer->written_packets(), 500u);
  EXPECT_TRUE(ReadWithLibpcap() == appended_);
}

TEST_F(PcapWriterTest, RunningOutOfSpaceLeavesWholeRecords) {
  auto writer = PcapWriter::Open(path_);
  ASSERT_TRUE(writer.ok());
  for (int i = 0; i < 10; ++i) Append(*writer, i, 1000);

  std::signal(SIGXFSZ, SIG_IGN);
  rlimit before;
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small = {3500, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const absl::Status status = writer->Close();
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);

  EXPECT_EQ(status.message(), "cannot write " + path_ + ": File too large");
  EXPECT_EQ(writer->written_packets(), 3u);
  appended_.resize(3);
  EXPECT_TRUE(ReadWithLibpcap() == appended_);
}

TEST_F(PcapWriterTest, NamesAFileThatCannotBeMade) {
  EXPECT_EQ(PcapWriter::Open(path_ + "/x").status().message(),
            "cannot write " + path_ + "/x: No such file or directory");
}

}  // namespace
}  // namespace nicd::ctl
