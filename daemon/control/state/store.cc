#include "daemon/control/state/store.h"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "daemon/util/log.h"

namespace nicd {
namespace {

constexpr char kMagic[] = "nicd-state";
constexpr char kInterfacePrefix[] = "interface.";
constexpr char kFlowPrefix[] = "flow.";
constexpr char kIdsPrefix[] = "ids.";
constexpr char kJournal[] = "journal";
constexpr char kTemporary[] = "new.tmp";

std::string Checksum(absl::string_view bytes) {
  return absl::StrCat(absl::Hex(
      crc32_z(0, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()), absl::kZeroPad8));
}

bool IsStateFile(const std::string& file) {
  return (file.starts_with(kInterfacePrefix) || file.starts_with(kFlowPrefix) ||
          file.starts_with(kIdsPrefix) || file == StateStore::kDefaultInterfaceFile) &&
         file.find('/') == std::string::npos;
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

std::string StateStore::InterfaceFile(const std::string& name) { return kInterfacePrefix + name; }
std::string StateStore::FlowFile(const std::string& name) { return kFlowPrefix + name; }
std::string StateStore::IdsFile(const std::string& name) { return kIdsPrefix + name; }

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
    if (count == 0 || (bytes.size() > kMaxStateFileBytes && file != kJournal)) return bytes;
    bytes.append(piece.data(), count);
  }
  return absl::DataLossError(ErrorText(errno));
}

// Fails only for a newer version.
absl::Status StateStore::Add(const std::string& file, const absl::StatusOr<std::string>& bytes,
                             Contents& contents) const {
  absl::string_view name = file;
  const bool is_flow = absl::ConsumePrefix(&name, kFlowPrefix);
  const bool is_ids = !is_flow && absl::ConsumePrefix(&name, kIdsPrefix);
  const bool is_interface = !is_flow && !is_ids && absl::ConsumePrefix(&name, kInterfacePrefix);
  v1::SavedFlow flow;
  v1::InterfaceSpec interface;
  absl::Status status = bytes.status();
  if (status.ok())
    status = is_flow || is_ids ? DecodeState(*bytes, flow) : DecodeState(*bytes, interface);
  if (status.ok() && file != kDefaultInterfaceFile &&
      name != (is_interface ? interface.name() : flow.spec().name())) {
    status = absl::DataLossError("it was saved under another name");
  }
  status = WithContext(absl::StrCat("cannot read ", Quoted(path_ + "/" + file)), status);
  if (absl::IsFailedPrecondition(status)) return status;
  if (!status.ok()) {
    log::Error(status.message());
    if (is_flow) contents.damaged_flows.emplace_back(name, status);
    if (is_interface) contents.damaged_interfaces.emplace_back(name, status);
  } else if (is_flow || is_ids) {
    (is_flow ? contents.flows : contents.ids).push_back(std::move(flow));
  } else if (is_interface) {
    contents.interfaces.push_back(std::move(interface));
  } else {
    contents.default_interface = std::move(interface);
  }
  return absl::OkStatus();
}

absl::StatusOr<StateStore::Contents> StateStore::Load() {
  const std::vector<std::string> files = ListDirectory(path_);
  if (std::ranges::binary_search(files, kJournal)) {
    v1::SavedChange change;
    const absl::StatusOr<std::string> bytes = Read(kJournal);
    const absl::Status status =
        WithContext(absl::StrCat("cannot read ", Quoted(path_ + "/" + kJournal)),
                    bytes.ok() ? DecodeState(*bytes, change) : bytes.status());
    if (absl::IsFailedPrecondition(status)) return status;
    if (!status.ok()) log::Error(status.message());
    for (const auto& file : change.files()) {
      if (status.ok() && IsStateFile(file.name())) journal_[file.name()] = file.contents();
    }
  }
  Contents contents;
  for (const std::string& file : files) {
    if (!IsStateFile(file)) continue;
    const absl::StatusOr<std::string> bytes = Read(file);
    hashes_[file] = std::hash<std::string>()(bytes.value_or(""));
    if (!journal_.contains(file)) NICD_RETURN_IF_ERROR(Add(file, bytes, contents));
  }
  for (const auto& [file, bytes] : journal_) {
    if (!bytes.empty()) NICD_RETURN_IF_ERROR(Add(file, bytes, contents));
  }
  ApplyJournal();
  return contents;
}

absl::Status StateStore::WriteTemporary(absl::string_view bytes, bool sync) const {
  const shm::Fd fd(openat(directory_.get(), kTemporary,
                          O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600));
  for (ssize_t count = 0;
       fd && !bytes.empty() && (count = write(fd.get(), bytes.data(), bytes.size())) > 0;) {
    bytes.remove_prefix(count);
  }
  if (bytes.empty() && (!sync || fsync(fd.get()) == 0)) return absl::OkStatus();
  absl::Status failure = Failure();
  unlinkat(directory_.get(), kTemporary, 0);
  return failure;
}

// Unless `bytes` is empty, they are in the temporary file.
absl::Status StateStore::Publish(const std::string& file, const std::string& bytes) {
  const int directory = directory_.get();
  if (bytes.empty()) {
    if (unlinkat(directory, file.c_str(), 0) != 0 && errno != ENOENT) return Failure();
    hashes_.erase(file);
  } else {
    if (renameat(directory, kTemporary, directory, file.c_str()) != 0) return Failure();
    hashes_[file] = std::hash<std::string>()(bytes);
  }
  return absl::OkStatus();
}

absl::Status StateStore::Put(const std::string& file, const std::string& bytes, bool sync) {
  if (!bytes.empty()) NICD_RETURN_IF_ERROR(WriteTemporary(bytes, sync));
  return Publish(file, bytes);
}

void StateStore::DropUnchanged(Files& files) const {
  std::erase_if(files, [this](const auto& entry) {
    const auto& [file, bytes] = entry;
    if (const auto waiting = journal_.find(file); waiting != journal_.end())
      return waiting->second == bytes;
    const auto hash = hashes_.find(file);
    return hash == hashes_.end()
               ? bytes.empty()
               : !bytes.empty() && hash->second == std::hash<std::string>()(bytes);
  });
}

// What cannot be applied stays in the journal, and rides along with the next change.
void StateStore::ApplyJournal() {
  if (journal_.empty()) return;
  absl::Status status;
  for (const auto& [file, bytes] : journal_) status.Update(Put(file, bytes, /*sync=*/true));
  if (status.ok() && fsync(directory_.get()) != 0) status = Failure();
  if (status.ok()) status = Publish(kJournal, "");
  if (status.ok()) return journal_.clear();
  log::Warn(status.message(), "; the last change stays in its journal");
}

absl::Status StateStore::Stage(Files files) {
  DropUnchanged(files);
  if (files.empty()) return absl::OkStatus();
  ApplyJournal();
  if (files.size() > 1 || !journal_.empty()) {
    change_ = files;
    change_.insert(journal_.begin(), journal_.end());
    v1::SavedChange change;
    for (const auto& [name, bytes] : change_) {
      v1::SavedChange::File& file = *change.add_files();
      file.set_name(name);
      file.set_contents(bytes);
    }
    staged_ = {{kJournal, EncodeState(change)}};
    absl::Status status = WriteTemporary(staged_.at(kJournal), /*sync=*/true);
    // Removing things is how a full disk is mended, so that does without the journal.
    const auto goes = [](const auto& entry) { return entry.second.empty(); };
    if (!absl::IsResourceExhausted(status) || !journal_.empty() ||
        !std::ranges::all_of(files, goes))
      return status;
    change_.clear();
  }
  staged_ = std::move(files);
  const std::string& bytes = staged_.begin()->second;
  return bytes.empty() ? absl::OkStatus() : WriteTemporary(bytes, /*sync=*/true);
}

absl::Status StateStore::Commit() {
  for (const auto& [file, bytes] : staged_) {
    const absl::StatusOr<std::string> before = Read(file);
    // Undo would take a sound file that cannot be read just now for none, and remove it.
    const auto hash = hashes_.find(file);
    if (!before.ok() && hash != hashes_.end() && hash->second != std::hash<std::string>()("") &&
        faccessat(directory_.get(), file.c_str(), F_OK, 0) == 0) {
      return Refused("cannot read ", Quoted(path_ + "/" + file), ": ", before.status().message());
    }
    NICD_RETURN_IF_ERROR(Publish(file, bytes));
    replaced_[file] = before.value_or("");
  }
  return staged_.empty() || fsync(directory_.get()) == 0 ? absl::OkStatus() : Failure();
}

void StateStore::Finish() {
  if (!change_.empty()) {
    journal_ = std::move(change_);
    ApplyJournal();
  }
  change_ = staged_ = replaced_ = {};
}

void StateStore::Undo() {
  if (!staged_.empty()) unlinkat(directory_.get(), kTemporary, 0);
  for (const auto& [file, bytes] : replaced_) {
    // It may be the syncs that fail, and the old bytes unsynced are better than the refused ones.
    absl::Status status = Put(file, bytes, /*sync=*/true);
    if (!status.ok()) status = Put(file, bytes, /*sync=*/false);
    if (!status.ok())
      log::Error(status.message(), "; ", Quoted(file), " still has a change that was refused");
  }
  if (!replaced_.empty()) fsync(directory_.get());
  change_ = staged_ = replaced_ = {};
}

absl::Status StateStore::Save(Files files) {
  absl::Status status = Stage(std::move(files));
  if (status.ok()) status = Commit();
  status.ok() ? Finish() : Undo();
  return status;
}

void StateStore::Jot(const Files& files) {
  Files changed = files;
  DropUnchanged(changed);
  for (const auto& [file, bytes] : changed) Put(file, bytes, /*sync=*/false).IgnoreError();
}

}  // namespace nicd
