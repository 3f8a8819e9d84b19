// The saved state: a file for each interface and flow, so that a change costs the same however many
// there are. A file is the line "nicd-state VERSION CRC32", then the protobuf message.
#pragma once

#include <string>
#include <vector>

#include "daemon/util/status.h"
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
  struct Contents {
    std::vector<v1::InterfaceSpec> interfaces;
    std::vector<v1::SavedFlow> flows;
    // Files that cannot be read, by the name that they would have restored. They stay as they are.
    std::vector<std::pair<std::string, absl::Status>> damaged_interfaces;
    std::vector<std::pair<std::string, absl::Status>> damaged_flows;
  };

  // The caller has locked the directory.
  static absl::StatusOr<StateStore> Open(const std::string& directory);

  // Fails, having changed nothing, if any file is from a newer release.
  absl::StatusOr<Contents> Load() const;

  // Each is on the disk when it returns, or has left the old state there.
  absl::Status Save(const v1::InterfaceSpec& interface) const;
  absl::Status Save(const v1::SavedFlow& flow) const;
  absl::Status EraseInterface(const std::string& name) const;
  absl::Status EraseFlow(const std::string& name) const;

 private:
  absl::StatusOr<std::string> Read(const std::string& file) const;
  absl::Status Write(const std::string& file, absl::string_view bytes) const;
  absl::Status Erase(const std::string& file) const;
  absl::Status Failure() const;

  std::string path_;
  shm::Fd directory_;
};

}  // namespace nicd
