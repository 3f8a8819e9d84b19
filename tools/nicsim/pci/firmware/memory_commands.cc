// Memory keys. Linux makes most of them empty, and fills them by UMR requests on a QP of its own.
#include <infiniband/verbs.h>

#include "tools/nicsim/pci/firmware/firmware.h"

namespace nicsim {
namespace {

namespace mkc = prm::mkc;

enum AccessMode { kPhysical = 0, kPageList = 1 };
constexpr uint64_t kPageFlags = 7;

uint32_t AccessOf(Bits context) {
  return (context[mkc::lw] ? IBV_ACCESS_LOCAL_WRITE : 0) |
         (context[mkc::rw] ? IBV_ACCESS_REMOTE_WRITE : 0) |
         (context[mkc::rr] ? IBV_ACCESS_REMOTE_READ : 0) |
         (context[mkc::a] ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

void LoadPages(FrameView addresses, size_t first, std::vector<uint64_t>& pages) {
  Require(first + addresses.size() / 8 <= pages.size(), "the key has no room for so many pages");
  for (size_t at = 0; at + 8 <= addresses.size(); at += 8) pages[first++] = Load64(&addresses[at]);
}

}  // namespace

// Offsets and bits are those of Linux's struct mlx5_wqe_umr_ctrl_seg and MLX5_MKEY_MASK_*.
class Firmware::Umr final : public Transport {
 public:
  Umr(Firmware& firmware, uint32_t qp_number) : firmware_(firmware), qp_number_(qp_number) {}

  Syndrome Execute(FrameView wqe) override {
    try {
      Frame copy(wqe.begin(), wqe.end());
      Update(Bits(copy));
      return kNoError;
    } catch (const Refusal& refusal) {
      firmware_.hardware_.violations.Add("UMR on QP %u: %s", qp_number_, refusal.why.c_str());
      return kOperationError;
    }
  }

 private:
  static constexpr Field kOpcode{3 * 8, 8};
  static constexpr Field kKey{12 * 8, 24};
  static constexpr Field kInline{16 * 8, 1};
  static constexpr Field kMustBeInUse{16 * 8 + 1, 1};
  static constexpr Field kMustBeFree{16 * 8 + 2, 1};
  static constexpr Field kHasOffset{16 * 8 + 3, 1};
  static constexpr Field kOctwords{20 * 8, 16};
  static constexpr Field kOffsetLow{22 * 8, 16};
  static constexpr Field kMask{24 * 8, 64};
  static constexpr Field kOffsetHigh{32 * 8, 32};
  static constexpr Field kContext{64 * 8, 64 * 8};
  static constexpr Field kPages{128 * 8, DataSegment::kSize * 8};
  static constexpr std::pair<int, Field> kFields[] = {
      {0, mkc::len},        {1, mkc::log_page_size},
      {6, mkc::start_addr}, {7, mkc::pd},
      {13, mkc::mkey_7_0},  {18, mkc::lw},
      {19, mkc::rr},        {20, mkc::rw},
      {21, mkc::a},         {25, mkc::relaxed_ordering_write},
      {29, mkc::free}};

  void Update(Bits wqe) {
    Require(wqe[kOpcode] == 0x25, "this QP takes no other request");
    auto& mkey = firmware_.objects_.Get<firmware::Mkey>(wqe[kKey]);
    const Bits context(mkey.context);
    Require(context[mkc::umr_en] != 0, "the key was not made for UMR");
    Require(wqe[context[mkc::free] ? kMustBeInUse : kMustBeFree] == 0,
            "the key is not as free as the request expects");
    if (wqe[kOctwords] > 0) {
      const size_t first = wqe[kHasOffset] ? 2 * (wqe[kOffsetHigh] << 16 | wqe[kOffsetLow]) : 0;
      LoadPages(PageList(wqe), first, mkey.pages);
    }
    for (const auto& [bit, field] : kFields) {
      if (wqe[kMask] >> bit & 1) context.Set(field, wqe.At(kContext)[field]);
    }
    firmware_.Publish(mkey);
  }

  Frame PageList(Bits wqe) const {
    Require(wqe[kInline] == 0, "the card announces no inline page list");
    const std::optional<Extent> list = firmware_.setup_.port.keys().Resolve(
        DataSegment(wqe.Bytes(kPages).data()), MemoryKeys::kAnyDomain, MemoryKeys::Access::kRead,
        qp_number_);
    Require(list && list->length >= 16 * wqe[kOctwords], "its page list cannot be read");
    Frame bytes;
    list->AppendTo(bytes);
    bytes.resize(16 * wqe[kOctwords]);
    return bytes;
  }

  Firmware& firmware_;
  const uint32_t qp_number_;
};

std::unique_ptr<Transport> Firmware::MakeUmrTransport(uint32_t qp_number) {
  return std::make_unique<Umr>(*this, qp_number);
}

void Firmware::CreateMkey(Bits in, Bits out) {
  auto mkey = objects_.Make<firmware::Mkey>();
  std::ranges::copy(in.Bytes(prm::create_mkey_in::memory_key_mkey_entry), mkey->context.begin());
  const Bits context(mkey->context);
  RequireCap(context[mkc::relaxed_ordering_write], prm::cmd_hca_cap::relaxed_ordering_write,
             "relaxed ordering");
  Require(context[mkc::translations_octword_size] <= 1 << 26, "the key has too many pages");
  // UMR writes the list in blocks of 64 bytes, even to a key that was made for fewer pages.
  mkey->pages.resize((2 * context[mkc::translations_octword_size] + 7) / 8 * 8);
  const uint64_t given = in[prm::create_mkey_in::translations_octword_actual_size];
  Require(given <= mkey->pages.size() / 2, "the key has no room for so many pages");
  const Field list{prm::create_mkey_in::klm_pas_mtt.offset, static_cast<uint32_t>(128 * given)};
  LoadPages(in.Bytes(list), 0, mkey->pages);
  Publish(*mkey);
  out.Set(kNumber, objects_.Keep(std::move(mkey)));
}

// Makes what the key's context now says true for the queues.
void Firmware::Publish(firmware::Mkey& mkey) {
  const Bits context(mkey.context);
  const bool was_usable = mkey.keys != nullptr;
  mkey.Withdraw();
  mkey.StopUsing();
  const uint64_t mode = context[mkc::access_mode_4_2] << 2 | context[mkc::access_mode_1_0];
  if (context[mkc::free] || mode > kPageList) return;

  Region region{mkey.Use(objects_.Get<firmware::Pd>(context[mkc::pd])).number,
                context[mkc::start_addr], context[mkc::len], Pages(), AccessOf(context)};
  if (mode == kPhysical) {
    if (context[mkc::length64]) region.length = GuestMemory::kAddressSpace;
    Require(region.address <= GuestMemory::kAddressSpace &&
                region.length <= GuestMemory::kAddressSpace - region.address,
            "the range is not in memory");
    region.memory = Pages(setup_.memory.base() + region.address);
  } else {
    const uint32_t log_size = context[mkc::log_page_size];
    const uint64_t size = uint64_t{1} << log_size;
    const uint64_t start = region.address % size;
    Require(log_size >= 12 && region.length <= mkey.pages.size() * size - start,
            "the key's pages do not cover its length");
    std::vector<uint8_t*> pages;
    for (uint64_t at = 0; at < start + region.length; at += size) {
      const uint64_t address = mkey.pages[pages.size()] & ~kPageFlags;
      pages.push_back(setup_.memory.Find(address, std::min(size, start + region.length - at)));
      region.moved |= address == 0;  // Paged out. The model raises no page faults.
      Require(pages.back() != nullptr || address == 0, "a page of the key is not in memory");
    }
    region.memory = Pages(std::move(pages), log_size, start);
  }
  hardware_.stats.relaxed_regions += !was_usable && context[mkc::relaxed_ordering_write];
  mkey.key = mkey.number << 8 | context[mkc::mkey_7_0];
  mkey.keys = &setup_.port.keys();
  mkey.keys->Put(mkey.key, std::move(region));
}

}  // namespace nicsim
