#include "tools/nicsim/cli/arguments.h"
#include "tools/nicsim/cli/commands.h"
#include "tools/nicsim/guest/relay.h"

int main(int argc, char** argv) {
  const std::string_view form = argc > 1 ? argv[1] : "";
  try {
    if (form == "ctl") return nicsim::RunControl(argc - 1, argv + 1);
    if (form == "vm") return nicsim::RunGuest(argc - 1, argv + 1);
    if (form == "--relay" && argc == 4) return nicsim::StartRelay(argv[2], argv[3]);
    return nicsim::RunProgram(argc, argv);
  } catch (const nicsim::UsageError& error) {
    nicsim::Complain(std::string(error.what()) + "; see nicsim --help");
    return 2;
  } catch (const std::exception& error) {
    nicsim::Complain(error.what());
    return form == "ctl" ? 1 : 125;
  }
}
