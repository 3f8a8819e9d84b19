#include "tools/nicctl/run/run.h"

#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <nicd/nicd.hpp>

#include "base/status.h"
#include "tools/nicctl/output/text.h"
#include "tools/nicctl/run/program.h"

namespace nicd::ctl {
namespace {

namespace fs = std::filesystem;

// LD_PRELOAD splits at spaces and LD_LIBRARY_PATH does not, so the loader is told to search.
std::string NameForSearch(const fs::path& library) {
  const char* const given = getenv("LD_LIBRARY_PATH");
  const std::string old = given != nullptr ? given : "", directory = library.parent_path();
  if (!old.starts_with(directory + ":") && old != directory)
    setenv("LD_LIBRARY_PATH", (old.empty() ? directory : directory + ":" + old).c_str(), 1);
  return library.filename();
}

// As installed, or else in the build's tree.
absl::StatusOr<std::string> FindLibrary(const std::string& kind) {
  std::error_code ignored;
  const fs::path here = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  const std::string name = "libnicd-" + kind + ".so";
  for (const fs::path& place : {fs::path("../lib/nicd"), fs::path("../../client") / kind}) {
    std::string path = (here / place / name).lexically_normal();
    if (access(path.c_str(), R_OK) != 0) continue;
    if (path.find_first_of(" :") == std::string::npos) return path;
    if (path.find_first_of(":;") == std::string::npos) return NameForSearch(path);
    return Refused("LD_PRELOAD cannot name ", path, "; install to a path without : or ;");
  }
  return Refused("cannot read ", (here / "../lib/nicd" / name).lexically_normal().string(),
                 "; install nicd where this user can");
}

void Warn(const std::string& text) { std::cerr << "nicctl: warning: " + Printable(text) + "\n"; }

// The libraries are silent about this, since to them it is just a socket that no flow covers.
void WarnIfNothingToRead(const std::string& run_dir) try {
  if (client::ListFlows(run_dir).empty())
    Warn("there is no flow that you may read; one needs --allow-user or --allow-group");
} catch (const Error& error) {
  Warn(error.what());
}

}  // namespace

absl::Status RunProgram(const GlobalOptions& global, const RunOptions& options) {
  if (options.command.empty()) return Invalid("name a program; see nicctl run --help");
  NICD_ASSIGN_OR_RETURN(const std::string path, FindProgram(options.command.front()));
  NICD_ASSIGN_OR_RETURN(const std::vector<std::string> warnings, CheckPreloadable(path));
  NICD_ASSIGN_OR_RETURN(const std::string pcap, FindLibrary("pcap"));
  NICD_ASSIGN_OR_RETURN(const std::string udp, FindLibrary("udp"));
  for (const std::string& warning : warnings) Warn(warning);
  WarnIfNothingToRead(global.run_dir);

  // What is there already comes first, as a sanitizer's runtime must.
  std::string preload = getenv("LD_PRELOAD") != nullptr ? getenv("LD_PRELOAD") : "";
  for (const std::string& library : {pcap, udp}) {
    if (preload.find(library) == std::string::npos)
      preload += (preload.empty() ? "" : ":") + library;
  }
  std::error_code ignored;
  setenv("LD_PRELOAD", preload.c_str(), 1);
  setenv("NICD_RUN_DIR", fs::absolute(global.run_dir, ignored).c_str(), 1);
  if (options.verbose) setenv("NICD_VERBOSE", "1", 1);
  std::vector<char*> words;
  for (const std::string& word : options.command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(path.c_str(), words.data());
  const std::string cause = ErrorText(errno);
  return Refused("cannot run ", path, ": ", cause);
}

}  // namespace nicd::ctl
