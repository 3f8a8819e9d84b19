// What the configuration file wants of the table, at the start, on a reload and on a retry.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/control/table/table.h"

namespace nicd {

// What nicd keeps on the disk about the file's flows, so that a restart gives them back as they
// were.
struct FileMemory {
  // Each flow's ids and rules when it last ran. Once it is in the table, that knows better.
  std::map<std::string, WantedFlow> flows;
  // Where flows that name no interface have gone: a card's port, or with no device a name.
  std::optional<v1::InterfaceSpec> default_interface;
};

struct Merged {
  Edit edit;
  std::optional<v1::InterfaceSpec> default_interface;
};

// A file's entry takes over the entry that has its name or, for an interface, its device. A flow
// keeps its id, and a rule that matches what it did keeps its own. Whatever is down is asked to
// come up, the file's entries first. With `only_down`, what is up is left alone.
Merged Merge(const Table& table, const Declared& file, const FileMemory& memory,
             const Machine& machine, bool only_down);

}  // namespace nicd
