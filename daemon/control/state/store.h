// The saved state: a file for each interface and flow, so that a change costs the same however many
// there are. A file is the line "nicd-state VERSION CRC32", then the protobuf message.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "proto/nicd.pb.h"
#include "shm/fd.h"

namespace nicd {

inline constexpr uint32_t kStateVersion = 1;
inline constexpr size_t kMaxStateFileBytes = 16 << 20;

std::string EncodeState(const google::protobuf::Message& message);
// FailedPrecondition for a newer version, DataLoss for anything else that is wrong.
absl::Status DecodeState(absl::string_view file, google::protobuf::Message& message);

class StateStore {
 public:
  static std::string InterfaceFile(const std::string& name);
  static std::string FlowFile(const std::string& name);
  static std::string IdsFile(const std::string& name);  // For a flow of the configuration file.
  static constexpr char kDefaultInterfaceFile[] = "default-interface";

  // The contents of each, which are empty for a file that goes.
  using Files = std::map<std::string, std::string>;

  struct Contents {
    std::vector<v1::InterfaceSpec> interfaces;
    std::vector<v1::SavedFlow> flows;
    std::vector<v1::SavedFlow> ids;
    std::optional<v1::InterfaceSpec> default_interface;
    // Files that cannot be read, by the name that they would have restored. They stay as they are.
    std::vector<std::pair<std::string, absl::Status>> damaged_interfaces;
    std::vector<std::pair<std::string, absl::Status>> damaged_flows;
  };

  // The caller has locked the directory.
  static absl::StatusOr<StateStore> Open(const std::string& directory);

  // Fails, having changed nothing, if any file is from a newer release.
  absl::StatusOr<Contents> Load();

  // A change has three steps, so that the caller can do its own part between them. After a crash
  // at any moment, Load finds all of it or none.
  //
  // Stage writes what is new under a temporary name, which is where a full disk shows. Commit makes
  // it the saved state. Then comes Finish or, after any step or failure, Undo.
  absl::Status Stage(Files files);
  absl::Status Commit();
  void Finish();
  void Undo();

  // All three steps.
  absl::Status Save(Files files);

  // For files that can be done without: no sync, and no word of a failure.
  void Jot(const Files& files);

 private:
  absl::StatusOr<std::string> Read(const std::string& file) const;
  absl::Status Add(const std::string& file, const absl::StatusOr<std::string>& bytes,
                   Contents& contents) const;
  absl::Status WriteTemporary(absl::string_view bytes, bool sync) const;
  absl::Status Publish(const std::string& file, const std::string& bytes);
  absl::Status Put(const std::string& file, const std::string& bytes, bool sync);
  void DropUnchanged(Files& files) const;
  void ApplyJournal();
  absl::Status Failure() const;

  std::string path_;
  shm::Fd directory_;
  std::map<std::string, size_t> hashes_;  // Of the files that there are.
  Files journal_;                         // Committed, but not yet in files of their own.

  // The change under way.
  Files change_;
  Files staged_;    // What Commit does: the change itself, or the journal that holds it.
  Files replaced_;  // What it has done, as the files were before.
};

}  // namespace nicd
