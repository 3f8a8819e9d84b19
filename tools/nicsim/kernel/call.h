// The arguments of one uverbs ioctl.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace nicsim {

// Structures grow over kernel versions: what the caller left out reads as zero.
template <typename T>
T ReadStruct(std::span<const uint8_t> bytes) {
  T value{};
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(sizeof(T), bytes.size()));
  return value;
}

template <typename T>
T* UserPointer(uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

class Call {
 public:
  explicit Call(ib_uverbs_ioctl_hdr& header) : header_(header) {}

  bool Is(uint16_t object, uint16_t method) const {
    return header_.object_id == object && header_.method_id == method;
  }

  std::span<const uint8_t> Input(uint16_t id) const {
    const ib_uverbs_attr* attribute = Find(id);
    if (attribute == nullptr) return {};
    const bool inlined = attribute->len <= sizeof(attribute->data);
    return {inlined ? reinterpret_cast<const uint8_t*>(&attribute->data)
                    : UserPointer<const uint8_t>(attribute->data),
            attribute->len};
  }
  template <typename T>
  T In(uint16_t id) const {
    return ReadStruct<T>(Input(id));
  }

  std::span<uint8_t> Output(uint16_t id) const {
    const ib_uverbs_attr* attribute = Find(id);
    if (attribute == nullptr) return {};
    return {UserPointer<uint8_t>(attribute->data), attribute->len};
  }
  template <typename T>
  void Out(uint16_t id, const T& value) const {
    const std::span<uint8_t> bytes = Output(id);
    if (bytes.empty()) return;
    std::ranges::fill(bytes, 0);
    std::memcpy(bytes.data(), &value, std::min(sizeof(T), bytes.size()));
  }

  uint32_t Handle(uint16_t id) const { return Find(id) != nullptr ? Find(id)->data : 0; }
  int Descriptor(uint16_t id) const {
    return Find(id) != nullptr ? static_cast<int>(Find(id)->data) : -1;
  }
  void SetHandle(uint16_t id, uint32_t handle) const {
    if (Find(id) != nullptr) Find(id)->data = handle;
  }

  // A write command carried in the ioctl has a part for the core and one for the mlx5 driver.
  template <typename T>
  T Core() const {
    return In<T>(UVERBS_ATTR_CORE_IN);
  }
  template <typename T>
  T Driver() const {
    return In<T>(UVERBS_ATTR_UHW_IN);
  }
  template <typename T>
  void Reply(const T& value) const {
    Out(UVERBS_ATTR_CORE_OUT, value);
  }
  template <typename T>
  void DriverReply(const T& value) const {
    Out(UVERBS_ATTR_UHW_OUT, value);
  }

 private:
  ib_uverbs_attr* Find(uint16_t id) const {
    for (uint16_t i = 0; i < header_.num_attrs; ++i) {
      if (header_.attrs[i].attr_id == id) return &header_.attrs[i];
    }
    return nullptr;
  }

  ib_uverbs_ioctl_hdr& header_;
};

}  // namespace nicsim
