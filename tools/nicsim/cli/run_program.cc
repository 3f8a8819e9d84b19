// nicsim [OPTION...] -- PROGRAM: prepares the tree, then becomes the program.
#include <sys/stat.h>

#include <cstring>
#include <filesystem>

#include "tools/nicsim/cli/arguments.h"
#include "tools/nicsim/cli/capture.h"
#include "tools/nicsim/cli/commands.h"
#include "tools/nicsim/control/wire.h"
#include "tools/nicsim/host/cable.h"
#include "tools/nicsim/host/launch.h"
#include "tools/nicsim/host/replay.h"
#include "tools/nicsim/kernel/sysfs.h"

namespace nicsim {
namespace {

void Prepend(const char* variable, const std::string& item) {
  const char* old = std::getenv(variable);
  setenv(variable, (old != nullptr && *old != 0 ? item + ":" + old : item).c_str(), 1);
}

std::string FindLibrary() {
  const std::filesystem::path path = FindCompanion("libnicsim.so");
  if (path.native().find_first_of(" :") == std::string::npos) return path;
  if (path.native().find_first_of(":;") != std::string::npos)
    throw Error("LD_PRELOAD cannot name " + path.native() + "; install to a path without : or ;");
  // LD_PRELOAD splits at spaces and LD_LIBRARY_PATH does not, so the loader is told to search.
  Prepend("LD_LIBRARY_PATH", path.parent_path());
  return path.filename();
}

// The library opens these itself. Trying them here gives an error before the program starts.
void CheckSockets(const Launch& launch) {
  if (!launch.options.netdev.empty()) const Cable cable(launch.options.netdev);
  if (!launch.control_socket.empty()) CheckCanListen(launch.control_socket);
}

}  // namespace

int RunProgram(const ProgramRequest& request) {
  const std::string library = FindLibrary();
  CheckSockets(request.launch);

  const struct Tree {
    ~Tree() { RemoveTree(root); }
    std::string root = MakeTreeDirectory();
  } tree;
  // The program may change its user before it reads the tree.
  const mode_t mask = umask(022);
  BuildTree(tree.root, request.launch.options);
  request.launch.Save(tree.root);
  umask(mask);
  if (request.launch.replay) {
    ReplayWriter writer(tree.root);
    ReadCapture(request.capture, [&](FrameView frame) { writer.Add(frame); });
    writer.Finish();
  }

  setenv(kTreeVariable, tree.root.c_str(), 1);
  Prepend("LD_PRELOAD", library);
  // AddressSanitizer wants to be the first library, but all that ours replaces leads on to it.
  Prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  execvp(*request.program, request.program);
  const int error = errno;
  Complain(std::string("cannot run ") + *request.program + ": " + std::strerror(error));
  return error == ENOENT ? 127 : 126;
}

}  // namespace nicsim
