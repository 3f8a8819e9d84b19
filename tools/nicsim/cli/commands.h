// The forms of the command. They return an exit status, or throw Error.
#pragma once

namespace nicsim {

int RunProgram(int argc, char** argv);
int RunGuest(int argc, char** argv);
int RunControl(int argc, char** argv);

}  // namespace nicsim
