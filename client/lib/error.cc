#include "client/lib/error.h"

#include <cerrno>
#include <cstdarg>
#include <cstdio>

namespace nicd::lib {

int Fail(nicd_error* error, int code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  for (char* c = error->message; *c != '\0'; ++c) {
    if (static_cast<unsigned char>(*c) < ' ' || *c == '\x7f') *c = '?';
  }
  return error->code = code;
}

int FailCall(nicd_error* error, const char* call) {
  switch (errno) {
    case EMFILE:
    case ENFILE:
      return Fail(error, NICD_E_RESOURCES, "%s: %m; raise the limit (ulimit -n)", call);
    case ENOMEM:
    case ENOBUFS:
    case EAGAIN:
      return Fail(error, NICD_E_RESOURCES, "%s: %m; check the memory limits (ulimit -v, -l)", call);
    default:
      return Fail(error, NICD_E_SYSTEM, "%s: %m", call);
  }
}

int FailUnanswered(nicd_error* error) {
  return Fail(error, NICD_E_TIMEOUT, "nicd did not answer in time; is it stopped or overloaded?");
}

}  // namespace nicd::lib

const char* nicd_strerror(int status) {
  switch (status) {
    case NICD_OK:
      return "success";
    case NICD_E_ARGUMENT:
      return "invalid argument";
    case NICD_E_NO_DAEMON:
      return "nicd is not running";
    case NICD_E_UNKNOWN_FLOW:
      return "no such flow";
    case NICD_E_PERMISSION:
      return "permission denied";
    case NICD_E_NO_QUOTA:
      return "not enough of the flow's pool is free";
    case NICD_E_VERSION:
      return "the library and the daemon share no protocol version";
    case NICD_E_LIMIT:
      return "too many readers or connections";
    case NICD_E_RESOURCES:
      return "out of memory or file descriptors";
    case NICD_E_DOWN:
      return "the flow is down";
    case NICD_E_TIMEOUT:
      return "the daemon did not answer in time";
    case NICD_E_PROTOCOL:
      return "the attach protocol was broken";
    case NICD_E_SYSTEM:
      return "a system call failed";
    case NICD_E_INTERRUPTED:
      return "interrupted by a signal";
    case NICD_E_SHORT_ARRAY:
      return "the array is too short for the next packet";
    case NICD_E_NOT_HELD:
      return "the entry is not held by this reader";
    case NICD_E_FORKED:
      return "the reader belongs to the parent process";
    case NICD_E_DEVICE_MEMORY:
      return "the bytes are in device memory";
    case NICD_E_NOT_UDP:
      return "not a UDP packet";
    case NICD_E_FRAGMENT:
      return "an IP fragment";
    case NICD_E_TRUNCATED:
      return "the frame is cut short";
    case NICD_E_NOT_SENT:
      return "some packets may not have been sent";
    case NICD_E_MALFORMED:
      return "the packet's headers contradict each other";
    default:
      return "unknown status";
  }
}

const char* nicd_gap_reason_name(uint32_t reason) {
  switch (reason) {
    case NICD_GAP_RING_FULL:
      return "ring full";
    case NICD_GAP_QUOTA:
      return "quota";
    case NICD_GAP_RECEIVE_ERROR:
      return "receive error";
    case NICD_GAP_QUEUE_RESET:
      return "queue reset";
    case NICD_GAP_LINK_DOWN:
      return "link down";
    case NICD_GAP_DEVICE_FAILURE:
      return "device failure";
    case NICD_GAP_NO_BUFFER:
      return "no buffer";
    case NICD_GAP_OVERRUN:
      return "overrun";
    case NICD_GAP_OVERWRITTEN:
      return "overwritten";
    case NICD_GAP_SKIPPED:
      return "skipped";
    default:
      return "unknown";
  }
}

const char* nicd_end_reason_name(uint32_t reason) {
  switch (reason) {
    case NICD_END_FLOW_REMOVED:
      return "flow removed";
    case NICD_END_OF_INPUT:
      return "end of input";
    case NICD_END_INPUT_DAMAGED:
      return "input damaged";
    case NICD_END_BAD_CURSOR:
      return "bad cursor";
    case NICD_END_REVOKED:
      return "permission revoked";
    case NICD_END_DAEMON_GONE:
      return "daemon gone";
    case NICD_END_REFUSED:
      return "reattaching refused";
    default:
      return "unknown";
  }
}
