// nicsim vm [OPTION...] [-- COMMAND]: boots a guest on the card.
#include <cstdio>
#include <filesystem>

#include "tools/nicsim/cli/arguments.h"
#include "tools/nicsim/cli/commands.h"
#include "tools/nicsim/guest/guest.h"

namespace nicsim {

int RunGuest(int argc, char** argv) {
  namespace fs = std::filesystem;
  Guest guest;
  CommandLine line(argc, argv);
  while (line.Next()) {
    if (line.Is("--help") || line.Is("-h")) return std::fputs(kUsage, stdout) < 0;
    if (line.Is("--kernel")) {
      guest.kernel = line.Value();
    } else if (line.Is("--memory")) {
      guest.memory_mib = line.Number(512, 256 << 10);
    } else if (line.Is("--cpus")) {
      guest.cpus = line.Number(1, 8);
    } else if (line.Is("--share")) {
      const std::string directory = line.Value();
      if (!fs::is_directory(directory)) throw UsageError("--share: no directory " + directory);
      guest.shares.push_back(fs::canonical(directory));
      if (guest.shares.size() > Guest::kMaxShares) throw UsageError("--share takes 8 directories");
    } else if (line.Is("--systemd")) {
      guest.systemd = true;
    } else if (line.Is("--timeout")) {
      guest.timeout = std::chrono::seconds(line.Number(1, 1'000'000));
    } else if (line.Is("--kernel-log")) {
      guest.kernel_log = line.Value();
    } else if (line.Is("--control")) {
      guest.control_socket = fs::absolute(line.Value());
    } else {
      line.ParseCardOption(guest.card);
    }
  }
  for (char** word = line.rest(); *word != nullptr; ++word) guest.command.emplace_back(*word);
  Validate(guest.card);
  guest.image_maker = FindCompanion("guest-image");
  const Guest::Outcome outcome = guest.Run();
  if (!outcome.complaint.empty()) Complain(outcome.complaint);
  return outcome.status;
}

}  // namespace nicsim
