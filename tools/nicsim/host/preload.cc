// libnicsim.so: gives a model to each process under the launcher that uses verbs. Wrappers such as
// a shell, timeout or strace get none.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "tools/nicsim/host/host.h"
#include "tools/nicsim/kernel/interpose.h"

namespace nicsim {
namespace {

std::atomic<Host*> host;
std::mutex start_mutex;
char tree[PATH_MAX];  // A copy, as the program may change its environment.

void Start() {
  const std::lock_guard lock(start_mutex);
  if (host != nullptr || tree[0] == 0) return;
  try {
    host = new Host(tree);
  } catch (const Error& error) {
    std::fprintf(stderr, "nicsim: %s\n", error.what());
    _exit(125);
  }
}

[[gnu::constructor]] void OnLoad() {
  const char* root = std::getenv(kTreeVariable);
  if (root == nullptr) return;
  std::snprintf(tree, sizeof(tree), "%s", root);
  // A forked child has none of the threads. Like a real card's, the parent's queues are not its.
  pthread_atfork(nullptr, nullptr, [] { host.store(nullptr); });
  // Starting now lets a client of the control socket act before the program looks for a device.
  if (dlsym(RTLD_DEFAULT, "ibv_get_device_list") != nullptr) Start();
  dlerror();
}

[[gnu::destructor]] void OnExit() {
  if (host != nullptr) host.load()->RemoveControlSocket();
  if (tree[0] != 0) RemoveTree(tree);
}

}  // namespace

Model* CurrentModel(bool start) {
  if (start && host == nullptr) Start();
  return host != nullptr ? &host.load()->model() : nullptr;
}

}  // namespace nicsim
