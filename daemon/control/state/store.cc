#include "daemon/control/state/store.h"

#include <fcntl.h>
#include <zlib.h>

#include <array>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "daemon/util/text.h"

namespace nicd {
namespace {

constexpr char kMagic[] = "nicd-state";
constexpr char kInterfacePrefix[] = "interface.";
constexpr char kFlowPrefix[] = "flow.";
constexpr char kTemporary[] = "new.tmp";

std::string Checksum(absl::string_view bytes) {
  return absl::StrCat(absl::Hex(
      crc32_z(0, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()), absl::kZeroPad8));
}

}  // namespace

std::string EncodeState(const google::protobuf::Message& message) {
  const std::string body = message.SerializeAsString();
  return absl::StrCat(kMagic, " ", kStateVersion, " ", Checksum(body), "\n", body);
}

absl::Status DecodeState(absl::string_view file, google::protobuf::Message& message) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(file, absl::MaxSplits('\n', 1));
  const std::vector<absl::string_view> words = absl::StrSplit(parts.first, absl::MaxSplits(' ', 2));
  uint32_t version = 0;
  if (words.size() < 2 || words[0] != kMagic || !absl::SimpleAtoi(words[1], &version) ||
      version == 0) {
    return absl::DataLossError("it is no state file");
  }
  if (version > kStateVersion) {
    return Refused("it has format version ", version, " and this nicd reads up to ", kStateVersion,
                   "; run the newer nicd, or choose another --state-dir");
  }
  if (words.size() != 3 || words[2] != Checksum(parts.second) ||
      !message.ParseFromArray(parts.second.data(), static_cast<int>(parts.second.size()))) {
    return absl::DataLossError("it is damaged");
  }
  return absl::OkStatus();
}

absl::StatusOr<StateStore> StateStore::Open(const std::string& directory) {
  StateStore store;
  store.path_ = directory;
  store.directory_.Reset(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!store.directory_) return store.Failure();
  return store;
}

absl::Status StateStore::Failure() const {
  const int error = errno;
  const absl::Status status =
      SystemError(absl::StrCat("cannot use the state directory ", Quoted(path_)), error);
  const bool full = error == ENOSPC || error == EDQUOT;
  return {status.code(),
          absl::StrCat(status.message(), full ? "; free some space there and try again" : "")};
}

absl::StatusOr<std::string> StateStore::Read(const std::string& file) const {
  const shm::Fd fd(openat(directory_.get(), file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string bytes;
  std::array<char, 16384> piece;
  for (ssize_t count = 0; fd && (count = read(fd.get(), piece.data(), piece.size())) >= 0;) {
    if (count == 0 || bytes.size() > kMaxStateFileBytes) return bytes;
    bytes.append(piece.data(), count);
  }
  return absl::DataLossError(ErrorText(errno));
}

absl::StatusOr<StateStore::Contents> StateStore::Load() const {
  Contents contents;
  for (const std::string& file : ListDirectory(path_)) {
    absl::string_view name = file;
    const bool is_flow = absl::ConsumePrefix(&name, kFlowPrefix);
    if (!is_flow && !absl::ConsumePrefix(&name, kInterfacePrefix)) continue;
    v1::SavedFlow flow;
    v1::InterfaceSpec interface;
    const absl::StatusOr<std::string> bytes = Read(file);
    absl::Status status = bytes.status();
    if (status.ok()) status = is_flow ? DecodeState(*bytes, flow) : DecodeState(*bytes, interface);
    if (status.ok() && name != (is_flow ? flow.spec().name() : interface.name())) {
      status = absl::DataLossError("it was saved under another name");
    }
    status = WithContext(absl::StrCat("cannot read ", Quoted(path_ + "/" + file)), status);
    if (absl::IsFailedPrecondition(status)) return status;
    if (!status.ok()) {
      (is_flow ? contents.damaged_flows : contents.damaged_interfaces).emplace_back(name, status);
    } else if (is_flow) {
      contents.flows.push_back(std::move(flow));
    } else {
      contents.interfaces.push_back(std::move(interface));
    }
  }
  return contents;
}

absl::Status StateStore::Write(const std::string& file, absl::string_view bytes) const {
  const int directory = directory_.get();
  const shm::Fd fd(
      openat(directory, kTemporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600));
  for (ssize_t count = 0;
       fd && !bytes.empty() && (count = write(fd.get(), bytes.data(), bytes.size())) > 0;) {
    bytes.remove_prefix(count);
  }
  if (!bytes.empty() || fsync(fd.get()) != 0 ||
      renameat(directory, kTemporary, directory, file.c_str()) != 0) {
    absl::Status failure = Failure();
    unlinkat(directory, kTemporary, 0);
    return failure;
  }
  return fsync(directory) == 0 ? absl::OkStatus() : Failure();
}

absl::Status StateStore::Erase(const std::string& file) const {
  if (unlinkat(directory_.get(), file.c_str(), 0) != 0)
    return errno == ENOENT ? absl::OkStatus() : Failure();
  return fsync(directory_.get()) == 0 ? absl::OkStatus() : Failure();
}

absl::Status StateStore::Save(const v1::InterfaceSpec& interface) const {
  return Write(kInterfacePrefix + interface.name(), EncodeState(interface));
}

absl::Status StateStore::Save(const v1::SavedFlow& flow) const {
  return Write(kFlowPrefix + flow.spec().name(), EncodeState(flow));
}

absl::Status StateStore::EraseInterface(const std::string& name) const {
  return Erase(kInterfacePrefix + name);
}

absl::Status StateStore::EraseFlow(const std::string& name) const {
  return Erase(kFlowPrefix + name);
}

}  // namespace nicd
