#include "cli/completion.h"

#include <fmt/format.h>

#include "base/strings.h"
#include "cli/commands.h"

namespace silt::cli {
namespace {

constexpr const char* kTakesModels = "run plan backfill rewind drop verify check status history";
constexpr const char* kListModels = "silt completion --models 2>/dev/null";

std::string ForBash(const std::vector<CommandWords>& commands) {
  std::string names;
  std::string cases;
  for (const CommandWords& command : commands) {
    names += command.name + " ";
    cases += fmt::format("    {}) words='{}' ;;\n", command.name, Join(command.options, " "));
  }
  return fmt::format(R"sh(_silt() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}} words= each
  COMPREPLY=()
  if [ "$COMP_CWORD" -eq 1 ]; then
    words='{}--help --version'
  elif [[ $current == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  elif [[ ' {} ' == *" ${{COMP_WORDS[1]}} "* && $previous != --project ]]; then
    # Not through compgen, which would expand what is in a name.
    while IFS= read -r each; do
      [[ $each == "$current"* ]] && COMPREPLY+=("$(printf %q "$each")")
    done < <({})
    return 0
  fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _silt silt
)sh",
                     names, cases, kTakesModels, kListModels);
}

std::string ForFish(const std::vector<CommandWords>& commands) {
  std::string script;
  for (const CommandWords& command : commands) {
    script += fmt::format("complete -c silt -f -n __fish_use_subcommand -a {} -d '{}'\n",
                          command.name, ReplaceAll(command.summary, "'", "\\'"));
    for (const std::string& option : command.options) {
      script += fmt::format("complete -c silt -n '__fish_seen_subcommand_from {}' -l {}\n",
                            command.name, option.substr(2));
    }
  }
  return script + fmt::format("complete -c silt -f -n '__fish_seen_subcommand_from {}' -a '({})'\n",
                              kTakesModels, kListModels);
}

}  // namespace

std::string CompletionScript(const std::string& shell, const std::vector<CommandWords>& commands) {
  if (shell == "fish") {
    return ForFish(commands);
  }
  constexpr const char* kAsBash =
      "(( $+functions[compdef] )) || { autoload -U compinit && compinit; }\n"
      "autoload -U bashcompinit && bashcompinit\n";
  return (shell == "zsh" ? kAsBash : "") + ForBash(commands);
}

ExitCode ListModels(const CommonOptions& common) {
  // Pressing Tab must not run the project's Python.
  run::WorkspaceOptions options = WorkspaceOptionsOf(common);
  options.loads_python = false;
  const run::Workspace workspace(AllStorage(), options);
  for (const run::Step& step : workspace.pipeline().steps()) {
    fmt::print("{}\n", step.model.DisplayName());
  }
  return ExitCode::kDone;
}

}  // namespace silt::cli
