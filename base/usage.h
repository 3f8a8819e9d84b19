// What a program says about a command line that it cannot parse.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/spelling.h"
#include "base/text.h"

namespace nicd {

// CLI11 lists the words that it did not expect backwards, and as they were typed. This names the
// first one safely, with the option or command that it resembles.
inline std::string UsageCause(const CLI::App& program, const CLI::Error& error) {
  const std::vector<std::string> unexpected = program.remaining(/*recurse=*/true);
  const auto first = std::ranges::find_if(unexpected, [](auto& word) { return word != "--"; });
  if (dynamic_cast<const CLI::ExtrasError*>(&error) == nullptr || first == unexpected.end())
    return error.what();

  const bool is_option = first->starts_with('-');
  const std::string word = is_option ? first->substr(0, first->find('=')) : *first;
  const std::vector<CLI::App*> chosen = program.get_subcommands();
  const CLI::App& command = chosen.empty() || program.remaining_size() > 0 ? program : *chosen[0];
  std::vector<std::string> known;
  if (is_option) {
    for (const CLI::Option* option : command.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
  } else {
    for (const CLI::App* each : command.get_subcommands({})) known.push_back(each->get_name());
    if (known.empty()) return "unexpected argument " + Quoted(word);
  }

  constexpr size_t kMostSlips = 2;
  const auto slips = [&](const std::string& name) { return EditDistance(word, name); };
  const auto nearest = std::ranges::min_element(known, {}, slips);
  const bool resembles = nearest != known.end() && slips(*nearest) <= kMostSlips;
  return absl::StrCat("unknown ", is_option ? "option " : "command ", Quoted(word),
                      resembles ? " (did you mean " + *nearest + "?)" : "");
}

// For CLI::App::failure_message, in a program with no commands.
inline std::string UsageMessage(const CLI::App* program, const CLI::Error& error) {
  const std::string& name = program->get_name();
  return absl::StrCat(name, ": ", UsageCause(*program, error), "; see ", name, " --help\n");
}

}  // namespace nicd
