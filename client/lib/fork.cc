#include "client/lib/fork.h"

#include <pthread.h>

namespace nicd::lib {
namespace {

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_once_t once = PTHREAD_ONCE_INIT;
bool handlers_installed = false;
void (*child_handler)() = nullptr;
ForkWatch* watches = nullptr;
uint32_t generation = 0;

void Lock() { pthread_mutex_lock(&mutex); }
void Unlock() { pthread_mutex_unlock(&mutex); }

void UnlockInChild() {
  ++generation;
  if (child_handler != nullptr) child_handler();
  Unlock();
}

}  // namespace

ForkLock::ForkLock() {
  // Before the first Lock, or a child could inherit the mutex held.
  pthread_once(&once,
               [] { handlers_installed = pthread_atfork(Lock, Unlock, UnlockInChild) == 0; });
  Lock();
}

ForkLock::~ForkLock() { Unlock(); }

bool ForkWatch::Start(const ForkLock&, void (*in_child)(void*), void* owner) {
  if (!handlers_installed) return false;
  child_handler = AfterForkInChild;
  in_child_ = in_child;
  owner_ = owner;
  next_ = watches;
  watches = this;
  return true;
}

void ForkWatch::Stop(const ForkLock&) {
  ForkWatch** link = &watches;
  while (*link != nullptr && *link != this) link = &(*link)->next_;
  if (*link != nullptr) *link = next_;
}

uint32_t ForkWatch::Generation() { return generation; }

void ForkWatch::AfterForkInChild() {
  for (ForkWatch* watch = watches; watch != nullptr; watch = watch->next_) {
    watch->in_child_(watch->owner_);
  }
  watches = nullptr;
}

}  // namespace nicd::lib
