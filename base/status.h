// Helpers for absl::Status on the control path.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define NICD_RETURN_IF_ERROR(expression)                      \
  do {                                                        \
    if (absl::Status failure = (expression); !failure.ok()) { \
      return failure;                                         \
    }                                                         \
  } while (false)

#define NICD_JOIN_INNER(a, b) a##b
#define NICD_JOIN(a, b) NICD_JOIN_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define NICD_ASSIGN_OR_RETURN(target, expression)                                       \
  auto NICD_JOIN(result_, __LINE__) = (expression);                                     \
  if (!NICD_JOIN(result_, __LINE__).ok()) return NICD_JOIN(result_, __LINE__).status(); \
  target = *std::move(NICD_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace nicd {

inline std::string ErrorText(int error) { return std::generic_category().message(error); }

// "what: the system's words". The code is for a client's retry logic, so it is coarse.
inline absl::Status SystemError(absl::string_view what, int error = errno) {
  const std::string text = absl::StrCat(what, ": ", ErrorText(error));
  switch (error) {
    case EPERM:
    case EACCES:
      return absl::FailedPreconditionError(text);
    case EMFILE:
      return absl::ResourceExhaustedError(absl::StrCat(text, "; raise nicd's limit (ulimit -n)"));
    case ENOMEM:
    case ENFILE:
    case ENOSPC:
    case ENOBUFS:
      return absl::ResourceExhaustedError(text);
    default:
      return absl::InternalError(text);
  }
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The request is well formed, but cannot be met as things stand.
template <typename... Parts>
absl::Status Refused(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Exhausted(const Parts&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}

// For a bad_alloc.
inline absl::Status OutOfMemory(absl::string_view what) {
  return Exhausted(what,
                   ": out of memory; raise nicd's limits (ulimit -v, ulimit -d, vm.max_map_count)");
}

inline absl::Status ShuttingDown() { return absl::CancelledError("nicd is shutting down"); }

inline absl::Status WithContext(absl::string_view context, const absl::Status& status) {
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat(context, ": ", status.message()));
}

inline std::string Message(const absl::Status& status) { return std::string(status.message()); }

}  // namespace nicd
