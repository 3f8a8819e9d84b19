// The commands of one function. Each is checked against the objects that exist and the
// capabilities that were announced; one that fails the check is refused, and is a violation.
#pragma once

#include <map>

#include "tools/nicsim/pci/firmware/capabilities.h"
#include "tools/nicsim/pci/firmware/objects.h"
#include "tools/nicsim/pci/firmware/prm.h"
#include "tools/nicsim/pci/guest_memory.h"

namespace nicsim {

class Firmware {
 public:
  // UAR n is page n of the BAR. The pages below hold the function's own registers.
  static constexpr uint32_t kFirstUar = 16;
  static constexpr uint32_t kUarBytes = 4096;

  struct Setup {
    int index;
    Port& port;
    Port& other_port;
    const GuestMemory& memory;
    ConfigSpace& config;
  };

  explicit Firmware(const Setup& setup);
  Firmware(const Firmware&) = delete;
  ~Firmware();

  // Returns a reply of at least `reply_bytes`.
  Frame Execute(Frame& request, size_t reply_bytes);

  // A doorbell, with its first and second big-endian words.
  void WriteUar(uint32_t offset, uint32_t first, uint32_t second);

  bool HasQueueFor(Event::Type type) const;
  void Raise(const Event& event);
  void AnnounceLink();
  void CountOutOfBuffer(uint32_t packets);
  std::vector<Rule> Rules() const;

 private:
  struct Command;
  class Umr;

  // Where most commands carry an object's number, either way, and the variant that they ask for.
  static constexpr Field kNumber{0x48, 24};
  static constexpr Field kOpMod{0x30, 16};

  // firmware.cc
  static const Command* FindCommand(uint16_t opcode);
  uint64_t Cap(Field field, CapabilityPage page = CapabilityPage::kGeneral);
  void RequireCap(bool asked, Field field, const char* what,
                  CapabilityPage page = CapabilityPage::kGeneral);
  uint32_t* Record(uint64_t address) const;
  Pages Ring(Bits addresses, uint32_t log_page_size, uint32_t page_offset, uint64_t bytes) const;
  void Post(firmware::Eq& eq, const Event& event);
  void RingDoorbell(uint32_t uar, uint32_t offset, uint32_t first, uint32_t second);
  void Accept(Bits /*in*/, Bits /*out*/) {}
  template <typename T>
  void Allocate(Bits /*in*/, Bits out) {
    out.Set(kNumber, objects_.Keep(objects_.Make<T>()));
  }
  template <typename T>
  void Destroy(Bits in, Bits /*out*/) {
    objects_.Destroy(T::kKind, in[kNumber]);
  }

  // device_commands.cc
  void EnableHca(Bits in, Bits out);
  void InitHca(Bits in, Bits out);
  void TeardownHca(Bits in, Bits out);
  void DisableHca(Bits in, Bits out);
  void QueryIssi(Bits in, Bits out);
  void QueryAdapter(Bits in, Bits out);
  void QueryHcaCap(Bits in, Bits out);
  void SetHcaCap(Bits in, Bits out);
  void AccessRegister(Bits in, Bits out);
  void QueryVportState(Bits in, Bits out);
  void QueryVportContext(Bits in, Bits out);
  void QueryPkey(Bits in, Bits out);
  void QueryQueueCounter(Bits in, Bits out);
  void SetDelayDrop(Bits in, Bits out);
  void CreateLag(Bits in, Bits out);
  void ModifyLag(Bits in, Bits out);
  void DestroyLag(Bits in, Bits out);
  void CreateVportLag(Bits in, Bits out);
  void DestroyVportLag(Bits in, Bits out);
  void SetRemap(Bits context);
  void ChoosePorts();

  // memory_commands.cc
  void CreateMkey(Bits in, Bits out);
  void Publish(firmware::Mkey& mkey);
  std::unique_ptr<Transport> MakeUmrTransport(uint32_t qp_number);

  // queue_commands.cc
  void CreateEq(Bits in, Bits out);
  void CreateCq(Bits in, Bits out);
  void ModifyCq(Bits in, Bits out);
  WorkRing RingOf(Resource& queue, Bits wq, uint32_t cq, uint32_t user_index, int record_word);
  void CreateRq(Bits in, Bits out);
  void ModifyRq(Bits in, Bits out);
  void QueryRq(Bits in, Bits out);
  void SetCounter(firmware::Rq& rq, uint32_t number);
  void CreateTis(Bits in, Bits out);
  void ModifyTis(Bits in, Bits out);
  void CreateSq(Bits in, Bits out);
  void ModifySq(Bits in, Bits out);
  void QuerySq(Bits in, Bits out);

  // qp_commands.cc
  void CreateQp(Bits in, Bits out);
  void ModifyQp(Bits in, Bits out);
  void QueryQp(Bits in, Bits out);

  // rss_commands.cc
  void CreateRqt(Bits in, Bits out);
  void ModifyRqt(Bits in, Bits out);
  void Fill(firmware::Rqt& rqt, Bits context);
  void CreateTir(Bits in, Bits out);
  void ModifyTir(Bits in, Bits out);
  void SetHash(firmware::Tir& tir, Bits context);

  // flow_commands.cc
  Bits TableCaps(uint32_t type);
  const FlowTable*& RootOf(uint32_t type);
  firmware::Table& TableOf(Bits in);
  void CreateFlowTable(Bits in, Bits out);
  void ModifyFlowTable(Bits in, Bits out);
  void SetMiss(firmware::Table& table, Bits context);
  void DestroyFlowTable(Bits in, Bits out);
  void SetRoot(Bits in, Bits out);
  void CreateFlowGroup(Bits in, Bits out);
  void DestroyFlowGroup(Bits in, Bits out);
  void SetEntry(Bits in, Bits out);
  void SetActions(const firmware::Table& table, Bits context, firmware::Entry& entry);
  void DeleteEntry(Bits in, Bits out);
  void AllocFlowCounter(Bits in, Bits out);
  void QueryFlowCounter(Bits in, Bits out);

  enum class Stage { kDisabled, kEnabled, kRunning };

  const Setup setup_;
  Hardware& hardware_;
  std::map<CapabilityPage, Frame> greatest_;
  std::map<CapabilityPage, Frame> current_;
  Stage stage_ = Stage::kDisabled;
  std::optional<std::array<uint32_t, 2>> lag_;  // The port, from 1, for each affinity.
  ToeplitzCache hash_tables_;
  Resources objects_;
  std::map<std::pair<uint32_t, uint32_t>, std::unique_ptr<firmware::Entry>> entries_;  // By table.
};

}  // namespace nicsim
