// An open device file, and the commands that the kernel accepts on it.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <cerrno>
#include <map>
#include <memory>
#include <vector>

#include "tools/nicsim/kernel/call.h"
#include "tools/nicsim/kernel/objects.h"

namespace nicsim {

// Every command returns 0 or an errno.
class Context : public KernelObject {
 public:
  // The device file is a memfd, so that the library's mmaps of registers need no interposing.
  static Fd MakeFile();

  Context(Device& device, int file) : KernelObject(device, Object::kContext), file_(file) {}
  ~Context() override;

  int Execute(const Call& call);

  void PostPortEvent(uint32_t type);

  // Releases every object, as the kernel does when a device goes. Later commands give EIO.
  void Disassociate();

  void AppendRules(std::vector<Rule>& rules) const;
  bool On(const Device& other) const { return &device() == &other; }

  bool HasChannel(int fd) const { return channels_.contains(fd); }
  void CloseChannel(int fd) { channels_.erase(fd); }

 private:
  static constexpr uint32_t kMaxWqes = 1 << Profile::kLogMaxWqes;
  static constexpr uint32_t kMaxReceiveWqeSize = 512;
  static constexpr uint32_t kMaxCqEntries = 1 << Profile::kLogMaxCqEntries;
  static constexpr uint32_t kDynamicRegisters = 1024;
  static constexpr uint32_t kRegisterSize = 512;
  static constexpr uint32_t kCompletionVectors = 16;

  // context.cc
  int ExecuteWrite(const Call& call);
  void ReleaseObjects();
  int Refuse(int error, const char* call, const char* why);
  int Admit(Object kind);
  int CheckPort(const char* call, uint8_t number);
  uint32_t Adopt(std::unique_ptr<KernelObject> object);
  int CheckDestroy(Object kind, uint32_t handle);
  int Destroy(Object kind, uint32_t handle);
  KernelObject* Find(Object kind, uint32_t handle) const;
  template <typename T>
  T* Find(uint32_t handle) const {
    return static_cast<T*>(Find(T::kKind, handle));
  }
  bool Has(Capability capability) const { return device().profile().Has(capability); }

  // device_commands.cc
  int GetContext(const Call& call);
  int OpenEvents(const Call& call);
  int QueryDevice(const Call& call);
  int QueryPort(const Call& call);
  uint32_t MiniFormats() const;

  // memory_commands.cc
  int AllocPd(const Call& call);
  int RegMr(const Call& call);
  int RegDmabufMr(const Call& call);
  int CheckAccess(const char* call, uint32_t access, uint64_t start, uint64_t iova, uint64_t size);

  // queue_commands.cc
  int CreateChannel(const Call& call);
  int CreateCq(const Call& call);
  int DestroyCq(const Call& call);
  int CreateWq(const Call& call);
  bool CanStamp(const Cq& cq) const { return !cq.wants_ticks || Has(kFreeRunningClock); }
  int ModifyWq(const Call& call);
  int CreateTable(const Call& call);

  // qp_commands.cc
  int CreateQp(const Call& call, const ib_uverbs_ex_create_qp& request);
  int SetUpHashQp(const Call& call, const ib_uverbs_ex_create_qp& request, Qp& qp);
  int SetUpQueues(const Call& call, const ib_uverbs_ex_create_qp& request, const Pd& pd, Qp& qp);
  uint32_t ChooseStaticRegister();
  DoorbellRegister* RegisterAt(bool dynamic, uint32_t index);
  int ModifyQp(const Call& call);
  int ModifyConnection(const ib_uverbs_modify_qp& request, int from, int to,
                       Connection& connection);
  int QueryQp(const Call& call);

  // flow_commands.cc
  int CreateFlow(const Call& call);
  int BindCounters(const Call& call, uint32_t handle, Flow& flow);
  int CreateCounters(const Call& call);
  int ReadCounters(const Call& call);

  int file_;
  int admission_ = Admit(Object::kContext);  // Decided once, as the library retries GetContext.
  bool dead_ = false;
  bool cqe_v1_ = false;
  EventPipe async_events_{sizeof(ib_uverbs_async_event_desc)};
  Mapping clock_page_;
  uint32_t static_registers_ = 0;
  uint32_t dedicated_registers_ = 0;                                 // The last of the static ones.
  std::map<size_t, Mapping> uar_pages_;                              // By page of the device file.
  std::map<std::pair<bool, uint32_t>, DoorbellRegister> registers_;  // Dynamic or not, and index.
  uint32_t next_handle_ = 1;
  std::map<uint32_t, std::unique_ptr<KernelObject>> objects_;  // Each uses only earlier ones.
  std::map<int, std::unique_ptr<Channel>> channels_;
};

}  // namespace nicsim
