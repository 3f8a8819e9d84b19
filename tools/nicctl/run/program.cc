#include "tools/nicctl/run/program.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "shm/fd.h"

namespace nicd::ctl {
namespace {

namespace fs = std::filesystem;

constexpr char kPipeRemedy[] = "or pipe nicctl capture FLOW -w - into it";

struct Executable {
  int word_class = ELFCLASSNONE;  // It stays so for a script, or a file that cannot be read.
  int machine = EM_NONE;
  bool is_dynamic = false;
  bool is_go = false;
};

Executable Inspect(const std::string& path) {
  elf_version(EV_CURRENT);
  const shm::Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(fd.get(), ELF_C_READ, nullptr), elf_end);
  GElf_Ehdr header;
  if (gelf_getehdr(elf.get(), &header) == nullptr) return {};
  Executable executable = {header.e_ident[EI_CLASS], header.e_machine};
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i)
    executable.is_dynamic |= segment.p_type == PT_INTERP;
  GElf_Shdr section;
  for (Elf_Scn* at = nullptr; gelf_getshdr(at = elf_nextscn(elf.get(), at), &section) != nullptr;) {
    const char* const name = elf_strptr(elf.get(), header.e_shstrndx, section.sh_name);
    executable.is_go |= name != nullptr && std::string_view(name) == ".go.buildinfo";
  }
  return executable;
}

// Up to 64 KiB of it.
std::string StartOf(const std::string& path) {
  std::string text(64 << 10, '\0');
  std::ifstream file(path);
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  return text.substr(0, file.gcount());
}

// The file itself, unless it is a script.
std::string InterpreterOf(const std::string& path) {
  const std::string start = StartOf(path);
  if (!start.starts_with("#!")) return path;
  std::istringstream line(start.substr(2, start.find('\n') - 2));
  std::string interpreter;
  std::string argument;
  line >> interpreter >> argument;
  return interpreter.ends_with("/env") ? FindProgram(argument).value_or(interpreter) : interpreter;
}

// Empty unless running it changes the process's privileges.
std::string PrivilegeOf(const std::string& path) {
  struct stat status = {};
  struct statvfs mount = {};
  if (stat(path.c_str(), &status) != 0 ||
      (statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0))
    return "";
  if ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) return "is set-user-id";
  if ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) return "is set-group-id";
  return getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0
             ? "has file capabilities"
             : "";
}

// Empty if there is none, or it has been told of nicd.
std::string AppArmorProfileOf(const fs::path& path) {
  const std::string name = absl::StrReplaceAll(path.relative_path().string(), {{"/", "."}});
  const std::string local = "/etc/apparmor.d/local/" + name;
  const bool confined = StartOf("/sys/module/apparmor/parameters/enabled").starts_with("Y") &&
                        !StartOf("/etc/apparmor.d/" + name).empty();
  return confined && !absl::StrContains(StartOf(local), "nicd") ? local : "";
}

}  // namespace

absl::StatusOr<std::string> FindProgram(const std::string& name) {
  if (absl::StrContains(name, '/')) return name;
  const char* const directories = getenv("PATH");
  for (const absl::string_view directory :
       absl::StrSplit(directories != nullptr ? directories : "/usr/bin:/bin", ':')) {
    std::string path = absl::StrCat(directory.empty() ? "." : directory, "/", name);
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) return path;
  }
  return absl::NotFoundError("there is no program " + name + " in PATH; give its whole path");
}

absl::StatusOr<std::vector<std::string>> CheckPreloadable(const std::string& given) {
  std::error_code ignored;
  const fs::path path = fs::weakly_canonical(InterpreterOf(given), ignored);
  const std::string name = path.string();
  const bool is_wireshark =
      path.filename() == "tshark" || path.filename() == "wireshark" || path.filename() == "dumpcap";
  const char* const remedy =
      is_wireshark ? "or use the extcap, which needs no nicctl run" : kPipeRemedy;
  if (const std::string privilege = PrivilegeOf(name); !privilege.empty()) {
    return Refused(name, " ", privilege,
                   ", so the loader will preload nothing; run a plain copy of it (cp drops that, "
                   "and a flow needs no privilege), ",
                   remedy);
  }
  const Executable theirs = Inspect(name);
  const Executable ours = Inspect("/proc/self/exe");
  if (theirs.word_class != ELFCLASSNONE && !theirs.is_dynamic &&
      !path.filename().string().starts_with("ld-"))
    return Refused(name,
                   " is statically linked, so nothing can be preloaded; use a dynamic build, ",
                   kPipeRemedy);
  if (theirs.word_class != ELFCLASSNONE &&
      (theirs.word_class != ours.word_class || theirs.machine != ours.machine))
    return Refused(name, " is for another architecture than nicd's libraries; use a native build, ",
                   kPipeRemedy);

  std::vector<std::string> warnings;
  if (theirs.is_go)
    warnings.push_back(name +
                       " is written in Go, whose sockets bypass libc and will get none of a flow's "
                       "datagrams; libpcap still works");
  const std::string dumpcap = path.parent_path() / "dumpcap";
  if (const std::string privilege = PrivilegeOf(dumpcap); is_wireshark && !privilege.empty())
    warnings.push_back(dumpcap + " " + privilege +
                       ", so it will find no flow; use the extcap, which needs no nicctl run");
  if (const std::string profile = AppArmorProfileOf(path); !profile.empty())
    warnings.push_back("AppArmor may keep " + name +
                       " from nicd; if so, run a copy of it, or allow nicd's socket in " + profile);
  return warnings;
}

}  // namespace nicd::ctl
