// What the C entry points share: structs that may grow, and failures.
#pragma once

#include <nicd/streams.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "client/lib/heap.h"

namespace nicd::streams {

// `error` may be null.
inline int Refuse(nicd_error* error, const char* message, int code = NICD_E_ARGUMENT) {
  if (error == nullptr) return code;
  error->code = code;
  snprintf(error->message, sizeof error->message, "%s", message);
  return code;
}

inline constexpr char kBadSize[] =
    "set each struct's size to its sizeof, and nothing that this libnicd-streams lacks";

// Null gives the defaults. A newer program's struct is accepted if all that is new in it is zero.
template <typename Sized>
[[nodiscard]] bool ReadSized(const Sized* given, Sized& known) {
  known = {.size = sizeof known};
  if (given == nullptr) return true;
  if (given->size < sizeof known || given->size > 4096) return false;
  known = *given;
  const auto* bytes = reinterpret_cast<const uint8_t*>(given);
  return std::all_of(bytes + sizeof known, bytes + given->size,
                     [](uint8_t byte) { return byte == 0; });
}

template <typename Sized>
int WriteSized(Sized known, Sized* out) {
  if (out == nullptr || out->size < sizeof known) return NICD_E_ARGUMENT;
  known.size = sizeof known;
  *out = known;
  return NICD_OK;
}

// Stores a new T, or null.
template <typename T, typename... Arguments>
int Create(T** out, nicd_error* error, const Arguments&... arguments) {
  if (out == nullptr) return Refuse(error, "nowhere to store the result");
  *out = lib::New<T>(arguments...);
  if (*out == nullptr) return Refuse(error, "out of memory", NICD_E_RESOURCES);
  return NICD_OK;
}

template <typename T>
void Destroy(T* object) {
  if (object != nullptr) lib::Delete(object);
}

}  // namespace nicd::streams
