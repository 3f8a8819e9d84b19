// Faults in a seeded order, each with traffic running through it. A broken promise throws.
#pragma once

#include <array>
#include <map>
#include <random>

#include "shm/fd.h"
#include "tests/soak/clients.h"
#include "tests/soak/rig.h"

namespace nicd::soak {

struct Plan {
  uint64_t seed = 1;
  uint64_t packets = 1'000'000'000;  // At least this many.
  uint64_t faults = 100'000;
};

class Campaign {
 public:
  Campaign(const Setup& setup, const Plan& plan);

  void Run();

 private:
  struct Kind {
    const char* name;
    int weight;  // Its cards in the deck. Dear faults have few.
    std::function<void()> strike;
    bool possible = true;  // On this setup.
  };
  static constexpr uint64_t kPoolBytes = 16 << 20;

  using Slot = std::optional<Child>;

  std::vector<Kind> Kinds();
  uint64_t Below(uint64_t limit) { return random_() % limit; }

  // Offers this fault's share of the stream, and requires that the bystander lose none of it.
  void Traffic(bool after_overrun = false);
  void Offer(size_t count);
  void OfferUnread(uint64_t count);
  void ReadUntil(const std::function<bool()>& done, const char* otherwise);
  void ReadToThePresent();
  void Recover();

  void StartReader(Slot& slot);
  void StartSender(Slot& slot);
  void Kill(Slot& slot);
  void KillClient(bool sender);
  void StopClient(bool sender);
  void Scribbler(bool sender);
  void ChangeFlow();
  void ChangeRule();
  void Reload();
  void ChangeInPlace();
  void Rebuild();
  void Overload();
  void Pause(bool beyond_history);
  void Skip();
  void RestartNamedReader();
  void AttachNamedReader();
  void FailCreation();
  void ReceiveError();
  void SendError();
  void Outage(nicsim::Fault::Kind fault, std::optional<nicsim::Fault::Kind> cure);
  void KillDaemon();
  shm::Fd Connect(bool control);
  void Garbage(bool control);
  void Flood(bool control);
  void ExhaustDescriptors();

  void BeginLife();
  void EndLife();
  void Report() const;

  const Setup& setup_;
  const Plan plan_;
  const uint64_t history_packets_;  // So many surely fit the pool.
  std::mt19937_64 random_;
  Rig rig_{setup_};
  const std::string run_dir_ = rig_.run_dir();
  Stream stream_;
  Ledger ledger_{stream_, 0};
  ReaderHandle bystander_{nullptr, nicd_detach};
  Ledger named_ledger_{stream_, std::nullopt};  // Of all the readers that have had the name.
  ReaderHandle named_{nullptr, nicd_detach};
  bool name_is_kept_ = false;
  std::array<Slot, 2> readers_;
  std::array<Slot, 2> senders_;

  Ledger::Counts excused_;  // The bystander's losses when the card or the daemon last recovered.
  std::string first_holdings_;
  int64_t first_kib_ = 0;
  int64_t most_growth_kib_ = 0;
  uint64_t frames_sent_ = 0;
  std::map<std::string, uint64_t> struck_;
};

}  // namespace nicd::soak
