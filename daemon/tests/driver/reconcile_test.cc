// A seeded property: random calls, reloads, failures and kills, played against a simple model of
// the table. After each, what runs, what is saved and the model agree, and no bystander was reset.
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <list>
#include <random>

#include "daemon/tests/driver/model_rig.h"
#include "daemon/tests/driver/tap.h"
#include "daemon/tests/stepped.h"
#include "daemon/util/log.h"
#include "tests/support/files.h"

namespace {

// Called before each system call by which the store changes the disk. False makes that fail.
std::function<bool()> before_disk_call;

template <typename... Arguments>
int DiskCall(long number, Arguments... arguments) {
  // What the hook does on the disk itself must not come back here.
  const std::function<bool()> hook = std::exchange(before_disk_call, nullptr);
  const bool goes_ahead = !hook || hook();
  before_disk_call = hook;
  errno = EIO;
  return goes_ahead ? static_cast<int>(syscall(number, arguments...)) : -1;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
// No test here cuts the power, so a sync need only succeed or fail.
extern "C" int fsync(int /*fd*/) { return std::min(DiskCall(SYS_getpid), 0); }
extern "C" int renameat(int from_dir, const char* from, int to_dir, const char* to) noexcept {
  return DiskCall(SYS_renameat2, from_dir, from, to_dir, to, 0);
}
extern "C" int unlinkat(int dir, const char* name, int flags) noexcept {
  return DiskCall(SYS_unlinkat, dir, name, flags);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

namespace nicd::test {
namespace {

constexpr uint16_t kPorts = 12;

struct ModelFlow {
  bool of_file = false;
  bool mirror = false;
  uint32_t queues = 1;
  uint32_t readers = 1;
  std::map<uint16_t, uint32_t> rules;  // Their ids, by port.
  uint32_t last_rule_id = 0;

  bool operator==(const ModelFlow&) const = default;
};
using Model = std::map<std::string, ModelFlow>;

v1::Rule RuleFor(uint16_t port) {
  v1::Rule rule;
  ParseInto(UdpRule(port), &rule);
  return rule;
}

v1::FlowSpec SpecOf(const std::string& name, const ModelFlow& flow) {
  v1::FlowSpec spec;
  spec.set_name(name);
  spec.set_mirror(flow.mirror);
  spec.set_queues(flow.queues);
  spec.set_readers(flow.readers);
  spec.set_buffer_bytes(512 << 10);
  return spec;
}

ModelFlow FlowOf(const v1::FlowSpec& spec, const ModelFlow& unlisted) {
  ModelFlow flow = {unlisted.of_file,     spec.mirror(), spec.queues(), spec.readers(), {},
                    unlisted.last_rule_id};
  for (const v1::Rule& rule : spec.rules()) flow.rules[rule.dst_ports().first()] = rule.id();
  return flow;
}

bool Overlaps(const Model& model) {
  std::set<uint16_t> taken;
  for (const auto& [name, flow] : model) {
    for (const auto& [port, id] : flow.rules) {
      if (!flow.mirror && !taken.insert(port).second) return true;
    }
  }
  return false;
}

Model Saved(Model model) {
  std::erase_if(model, [](const auto& entry) { return entry.second.of_file; });
  return model;
}

Model OnDisk(const std::string& directory) {
  const TempDir copy;  // Loading finishes what a kill has left undone.
  std::filesystem::copy(directory, copy.path());
  const StateStore::Contents contents = Must(Must(StateStore::Open(copy.path())).Load());
  EXPECT_TRUE(contents.damaged_flows.empty());
  Model model;
  for (const v1::SavedFlow& flow : contents.flows) {
    model[flow.spec().name()] = FlowOf(flow.spec(), {.last_rule_id = flow.last_rule_id()});
    EXPECT_EQ(
        std::ranges::count(contents.interfaces, flow.spec().interface(), &v1::InterfaceSpec::name),
        1);
  }
  return model;
}

class Property : public testing::TestWithParam<uint32_t> {
 protected:
  Property() {
    log::Configure(log::Level::kError);
    Restart();
  }
  ~Property() override { before_disk_call = nullptr; }

  uint32_t Below(uint32_t bound) { return random_() % bound; }
  uint16_t AnyPort() { return 1 + Below(kPorts); }
  Api& api() { return nicd_->api(); }

  ModelFlow AnyFlow(bool of_file) {
    ModelFlow flow = {of_file, Below(4) == 0, 1 + Below(2), 1 + Below(2)};
    flow.rules[AnyPort()] = flow.last_rule_id = 1;
    return flow;
  }

  void Restart() {
    taps_.clear();
    nicd_.reset();
    nicd_.emplace(state_.path(), &file_);
  }

  // One time in three, the nth step on the disk or on the card fails.
  void MaybeBreakAStep() {
    broken_ = Below(3) == 0;
    const bool on_disk = Below(2) == 0;
    if (broken_ && !on_disk) {
      using nicsim::Object;
      constexpr std::array kObjects = {Object::kMr,   Object::kCq,   Object::kWq,     Object::kQp,
                                       Object::kFlow, Object::kFlow, Object::kContext};
      rig_.sim.Inject({nicsim::Fault::kFailCreate, 1 + Below(3), kObjects[Below(kObjects.size())]});
    }
    kills_.clear();
    before_disk_call = [this,
                        left = std::make_shared<int64_t>(broken_ && on_disk ? 1 + Below(5) : 0)] {
      std::filesystem::copy(state_.path(), kills_.emplace_back().path());
      return --*left != 0;
    };
  }

  void Mend() {
    before_disk_call = nullptr;
    rig_.sim.Inject({nicsim::Fault::kClear});
  }

  // `next` is what the call asks for, and `rebuilt` are the flows whose readers it may let go.
  template <typename Request>
  void Play(const Request& request, const Model& next, bool possible,
            const std::set<std::string>& rebuilt) {
    SCOPED_TRACE(std::string(request.GetTypeName()) + " " + request.ShortDebugString());
    possible &= !Overlaps(next);
    MaybeBreakAStep();
    const absl::Status status = api().Call(request).status();
    Mend();
    ASSERT_TRUE(status.ok() ? possible : !possible || broken_) << status;
    refused_ += !status.ok() && possible;
    for (const TempDir& kill : kills_) {
      const Model left = OnDisk(kill.path());
      ASSERT_TRUE(left == Saved(model_) || (possible && left == Saved(next)));
    }
    if (status.ok()) model_ = next;
    Check(status.ok() ? rebuilt : std::set<std::string>());
  }

  void Call() {
    const std::string name = absl::StrCat("c", Below(4));
    const bool exists = model_.contains(name);
    Model next = model_;
    const uint32_t kind = Below(exists ? 12 : 1);
    if (kind == 0) {
      v1::AddFlowRequest request;
      *request.mutable_spec() = SpecOf(name, next[name] = AnyFlow(false));
      *request.mutable_spec()->add_rules() = RuleFor(next[name].rules.begin()->first);
      return Play(request, next, !exists, {});
    }
    ModelFlow& flow = next[name];
    if (kind <= 5) {
      const uint16_t port = AnyPort();
      if (const auto rule = flow.rules.extract(port)) {
        v1::RemoveRulesRequest request;
        request.set_flow(name);
        request.add_ids(rule.mapped());
        return Play(request, next, true, {});
      }
      v1::AddRulesRequest request;
      request.set_flow(name);
      *request.add_rules() = RuleFor(port);
      flow.rules[port] = ++flow.last_rule_id;
      return Play(request, next, true, {});
    }
    if (kind <= 8) {
      v1::SetFlowRequest request;
      request.set_name(name);
      request.set_readers(flow.readers = 1 + Below(2));
      request.set_queues(flow.queues = 1 + Below(2));
      return Play(request, next, true, {flow.queues != model_[name].queues ? name : ""});
    }
    if (kind == 9) {
      v1::RemoveFlowRequest request;
      request.set_name(name);
      next.erase(name);
      return Play(request, next, true, {name});
    }
    std::set<std::string> all;
    for (const auto& [other, unused] : model_) all.insert(other);
    if (kind == 10) {
      v1::SetInterfaceRequest request;
      request.set_name("mlx5_0");
      const bool legacy = Must(api().views().ListInterfaces()).interfaces(0).rx_mode() == "legacy";
      request.set_rx_mode(legacy ? "auto" : "legacy");
      return Play(request, next, true, all);
    }
    v1::RemoveInterfaceRequest request;
    request.set_name("mlx5_0");
    request.set_force(true);
    Play(request, {}, Saved(model_) == model_, all);
  }

  void WriteFile(const Model& model) {
    file_ = {};
    for (const auto& [name, flow] : model) {
      if (!flow.of_file) continue;
      RuleProtos rules;
      for (const auto& [port, id] : flow.rules) *rules.Add() = RuleFor(port);
      file_.flows.push_back({Origin::kFile, SpecOf(name, flow), Must(ParseRules(rules))});
    }
  }

  // Ports often change hands, and the file never overlaps itself.
  Model EditedFile() {
    Model next = model_;
    for (uint32_t edits = 1 + Below(3); edits > 0; --edits) {
      Model file = next;
      const std::string name = absl::StrCat("f", Below(3));
      const uint32_t kind = Below(6);
      if (!file.contains(name)) {
        if (!model_.contains(name)) file[name] = AnyFlow(true);
      } else if (kind == 0) {
        file.erase(name);
      } else if (kind == 1) {
        file[name].queues = 3 - file[name].queues;
      } else {
        const uint16_t port = AnyPort();
        for (auto& [other, flow] : file) {
          if (flow.of_file && flow.rules.size() > 1) flow.rules.erase(port);
        }
        file[name].rules.try_emplace(port);
      }
      Model alone = file;
      std::erase_if(alone, [](const auto& entry) { return !entry.second.of_file; });
      if (!Overlaps(alone)) next = file;
    }
    for (auto& [name, flow] : next) {
      if (!flow.of_file) continue;
      ModelFlow before = model_.contains(name) ? model_[name] : ModelFlow();
      flow.last_rule_id = before.last_rule_id;
      for (auto& [port, id] : flow.rules)
        id = before.rules.contains(port) ? before.rules[port] : ++flow.last_rule_id;
    }
    return next;
  }

  void Reload() {
    const Model next = EditedFile();
    WriteFile(next);
    MaybeBreakAStep();
    const v1::Plan plan = Must(api().Call(v1::ReloadRequest()));
    Mend();
    SCOPED_TRACE(plan.DebugString());
    std::set<std::string> rebuilt;
    for (const v1::Change& change : plan.changes()) {
      const std::string& name = change.name();
      ASSERT_TRUE(change.error().empty() || broken_ || Overlaps(next));
      if (change.kind() != "flow" || !change.error().empty()) continue;
      if (!next.contains(name) ||
          (model_.contains(name) && model_[name].queues != next.at(name).queues))
        rebuilt.insert(name);
      model_.erase(name);
      if (next.contains(name)) model_[name] = next.at(name);
    }
    ASSERT_TRUE(broken_ || Overlaps(next) || model_ == next);
    // The administrator takes back what was refused, which must itself disturb nothing.
    WriteFile(model_);
    const v1::Plan second = Must(api().Call(v1::ReloadRequest()));
    for (const v1::Change& change : second.changes()) ASSERT_EQ(change.error(), "");
    Check(rebuilt);
  }

  void Check(const std::set<std::string>& rebuilt) {
    Model listed;
    const v1::ListFlowsResponse list = Must(api().views().ListFlows());
    for (const v1::Flow& flow : list.flows()) {
      ASSERT_TRUE(model_.contains(flow.name()));
      ASSERT_EQ(flow.state(), "up") << flow.state_reason();
      listed[flow.name()] = FlowOf(flow.spec(), model_[flow.name()]);
      ASSERT_EQ(ids_.try_emplace(flow.name(), flow.id()).first->second, flow.id());
    }
    std::erase_if(ids_, [&](const auto& entry) { return !model_.contains(entry.first); });
    ASSERT_TRUE(listed == model_) << list.DebugString();
    ASSERT_TRUE(OnDisk(state_.path()) == Saved(model_));
    for (const auto& [name, taps] : taps_)
      ASSERT_EQ(taps.front().attached(), !rebuilt.contains(name)) << name;
    for (const std::string& name : rebuilt) taps_.erase(name);
    for (const auto& [name, flow] : model_) {
      for (std::list<Tap>& taps = taps_[name]; taps.size() < flow.queues;)
        taps.emplace_back(nicd_->FlowNamed(name), taps.size(), shm::kMinRingEntries);
    }
    CheckSteering();
  }

  // A frame to each port reaches just the flows that the model says, with the rule's id.
  void CheckSteering() {
    for (uint16_t port = 1; port <= kPorts; ++port) rig_.sim.Receive(Frames({.dst_port = port}, 1));
    // A pass finds at most one of the queues that were idle.
    for (int pass = 0; pass < 32; ++pass)
      nicd_->pollers().all().front()->Step(now_ += kMillisecond);
    for (auto& [name, taps] : taps_) {
      std::multimap<uint16_t, uint32_t> got;
      ModelFlow flow = model_[name];
      for (Tap& tap : taps) {
        tap.Drain();
        for (const Packet& packet : std::exchange(tap.packets, {})) {
          const uint16_t port = packet.bytes[37];
          // A packet has one tag, so a mirror's copy may have the id of another flow's rule.
          got.emplace(port, flow.mirror ? flow.rules[port] : packet.last().rule);
        }
        ASSERT_TRUE(std::exchange(tap.gaps, {}).empty() || broken_) << name;
      }
      ASSERT_EQ(got, (decltype(got)(model_[name].rules.begin(), model_[name].rules.end())))
          << name << (flow.mirror ? ", a mirror" : "");
    }
  }

  std::mt19937 random_{GetParam()};
  ModelRig rig_{{}};
  TempDir state_;
  Declared file_;
  std::optional<Stepped> nicd_;
  std::map<std::string, std::list<Tap>> taps_;  // One for each queue.
  Model model_;
  std::map<std::string, std::string> ids_;
  std::list<TempDir> kills_;  // The state as a kill before each step would have left it.
  bool broken_ = false;
  int refused_ = 0;
  Nanos now_ = Now();
};

TEST_P(Property, LiveStateSavedStateAndTheModelAgree) {
  for (int round = 0; round < 250 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const uint32_t kind = Below(12);
    if (kind == 0) {
      Restart();
      Check({});
    } else {
      kind < 4 ? Reload() : Call();
    }
  }
  EXPECT_GT(refused_, 5);
}
INSTANTIATE_TEST_SUITE_P(Seed, Property, testing::Range(1U, 7U));

}  // namespace
}  // namespace nicd::test
