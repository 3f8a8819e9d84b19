// The helper, on the stand-ins.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <nicd/gpu.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

namespace {

class Gpu : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    for (const std::string name : {"libcuda.so.1", "libze_loader.so.1"}) {
      ASSERT_NE(dlopen(("client/gpu/testing/" + name).c_str(), RTLD_NOW), nullptr) << dlerror();
    }
    descriptors_ = Descriptors();
  }
  void TearDown() override {
    nicd_gpu_free(&buffer_);
    nicd_gpu_free(&buffer_);
    EXPECT_EQ(Descriptors(), descriptors_);
  }

  static int64_t Descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  }
  int Allocate(uint64_t bytes, uint32_t flags = 0, uint32_t device = 0) {
    return nicd_gpu_alloc(GetParam(), device, bytes, flags, &buffer_, &error_);
  }

  nicd_gpu_buffer buffer_ = {.size = sizeof buffer_};
  nicd_error error_ = {};
  int64_t descriptors_ = 0;
};

TEST_P(Gpu, TheDmaBufAndCopiesInAnyThreadSeeTheSameBytes) {
  ASSERT_EQ(Allocate(100'000), NICD_OK) << error_.message;
  EXPECT_EQ(buffer_.bytes, 128U << 10);
  EXPECT_EQ(buffer_.api, GetParam() == NICD_GPU_ANY ? NICD_GPU_CUDA : GetParam());
  ASSERT_EQ(pwrite(buffer_.dmabuf_fd, "card", 4, buffer_.dmabuf_offset + 70'000), 4);
  char text[9] = {};
  std::thread([&] {
    EXPECT_EQ(nicd_gpu_write(&buffer_, 70'004, "host", 4, nullptr), NICD_OK);
    EXPECT_EQ(nicd_gpu_read(&buffer_, 70'000, text, 8, nullptr), NICD_OK);
  }).join();
  EXPECT_STREQ(text, "cardhost");
  EXPECT_EQ(nicd_gpu_read(&buffer_, buffer_.bytes - 7, text, 8, &error_), NICD_E_ARGUMENT);
  EXPECT_EQ(nicd_gpu_write(&buffer_, UINT64_MAX, text, 8, &error_), NICD_E_ARGUMENT);
}

TEST_P(Gpu, RefusalsLeaveNothingBehind) {
  EXPECT_EQ(Allocate(0), NICD_E_ARGUMENT);
  EXPECT_EQ(Allocate(1, 2), NICD_E_ARGUMENT);
  EXPECT_EQ(Allocate(uint64_t{1} << 36), NICD_E_RESOURCES);
  EXPECT_EQ(Allocate(1, 0, 1), NICD_E_ARGUMENT);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "has no device 1", error_.message);
  EXPECT_EQ(nicd_gpu_read(&buffer_, 0, &error_, 1, nullptr), NICD_E_ARGUMENT);
}

TEST_P(Gpu, ADeviceThatCannotExportStillAllocates) {
  setenv("NICD_FAKE_GPU_NO_DMABUF", "1", 1);
  EXPECT_EQ(nicd_gpu_alloc(NICD_GPU_CUDA, 0, 1, 0, &buffer_, &error_), NICD_E_SYSTEM);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "cannot export a dma-buf", error_.message);
  EXPECT_EQ(Allocate(1, NICD_GPU_NO_EXPORT), NICD_OK);
  EXPECT_EQ(buffer_.dmabuf_fd, -1);
  unsetenv("NICD_FAKE_GPU_NO_DMABUF");
}

INSTANTIATE_TEST_SUITE_P(Apis, Gpu,
                         testing::Values(NICD_GPU_ANY, NICD_GPU_CUDA, NICD_GPU_LEVEL_ZERO));

using Cuda = Gpu;

TEST_F(Cuda, ExportsThroughPcieWhereItCanAndPlainlyWhereNot) {
  for (const auto& [flags, result] :
       {std::pair("1", NICD_OK), {"0", NICD_OK}, {"2", NICD_E_SYSTEM}}) {
    setenv("NICD_FAKE_GPU_EXPORT_FLAGS", flags, 1);
    EXPECT_EQ(nicd_gpu_alloc(NICD_GPU_CUDA, 0, 1, 0, &buffer_, &error_), result) << flags;
    nicd_gpu_free(&buffer_);
  }
  unsetenv("NICD_FAKE_GPU_EXPORT_FLAGS");
}

using Pool = Gpu;

TEST_F(Pool, IsRegisteredReadOnlyAndOnce) {
  static const char pool[4096] = {};
  const void* address = nullptr;
  ASSERT_EQ(nicd_gpu_register_pool(0, pool, sizeof pool, &address, &error_), NICD_OK);
  EXPECT_NE(address, nullptr);
  EXPECT_EQ(nicd_gpu_register_pool(0, pool, sizeof pool, &address, &error_), NICD_E_SYSTEM);
  EXPECT_EQ(nicd_gpu_unregister_pool(0, pool, &error_), NICD_OK);
  EXPECT_EQ(nicd_gpu_unregister_pool(0, pool, &error_), NICD_E_SYSTEM);
}

}  // namespace
