// Replaces the C library calls through which a verbs program reaches the kernel.
#pragma once

#include <cstdint>

namespace nicsim {

class Model;

// Defined by the embedded or the preloaded front end. Without a model, all calls pass through.
// `start` is set for calls that only a verbs program makes.
Model* CurrentModel(bool start);

enum class FileKind : uint8_t { kOther, kChannel, kNetlink, kDevice0, kDevice1 };

// Says which descriptors are the model's, so that calls on others take no lock. Returns false if
// the descriptor's number is too high.
bool MarkFile(int fd, FileKind kind);

}  // namespace nicsim
