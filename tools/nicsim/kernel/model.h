// The card under a model of the kernel: a program enters through its device files.
#pragma once

#include <net/if.h>

#include <functional>
#include <map>
#include <memory>

#include "tools/nicsim/card/board.h"
#include "tools/nicsim/kernel/context.h"

namespace nicsim {

class Model final : public Board {
 public:
  // Both are called with the lock held.
  struct Hooks {
    // When a device is opened, and when Step's last `idle` or `has_rules` calls for more.
    std::function<void()> wake;
    std::function<void(const std::vector<Frame>&)> sent;  // With what port 0 sends.
  };

  struct Activity {
    size_t sent = 0;
    bool idle = true;  // No doorbell record needs watching.
    bool has_rules = false;
  };

  Model(const Options& options, const std::string& tree, Hooks hooks = {});

  // For the program, through interpose.cc.
  bool Present(int port);
  int Open(int port);  // Like open(2).
  int OpenNetlink();   // Like socket(2).
  void Close(int fd);
  int Execute(int fd, const Call& call);  // Returns 0 or an errno.
  bool AnswerNetdev(unsigned long request, ifreq& argument);
  void AnswerNetlink(int fd, FrameView request);

  Activity Step();

 private:
  bool Alive(int port) const override;
  void OnFault(const Fault& fault) override;
  void OnSent(int port, const std::vector<Frame>& frames) override;
  void AfterActivity() override;
  std::vector<Rule> ListRules(int port) const override;

  void AnnounceLink(Device& device);
  void SetPresent(Device& device, bool present);
  void SetBonded(bool bonded);

  const Hooks hooks_;
  Permissions permissions_;
  uint64_t locked_bytes_ = 0;
  std::vector<std::unique_ptr<Device>> devices_;
  std::map<int, std::unique_ptr<Context>> contexts_;
  std::map<int, Fd> netlink_peers_;  // By the program's end.
  bool reported_idle_ = true;
  bool reported_rules_ = false;
};

}  // namespace nicsim
