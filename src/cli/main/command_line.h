#pragma once

#include <CLI/CLI.hpp>
#include <map>

#include "base/clock.h"
#include "base/strings.h"
#include "cli/commands.h"

namespace silt::cli {

// An option whose text `parse` turns into a value.
template <typename T, typename Parse>
CLI::Option* AddParsed(CLI::App& app, const std::string& name, std::optional<T>& target,
                       Parse parse, const std::string& type, const std::string& example,
                       const std::string& help) {
  const auto take = [=, &target](const std::string& text) {
    target = parse(text);
    if (!target) {
      throw UsageError("{} is {}, and must be a {} such as {}", name, text, Lower(type), example);
    }
  };
  return app.add_option_function<std::string>(name, take, help)->type_name(type);
}

// The commands, and the variables that their arguments are read into.
class CommandLine {
 public:
  CommandLine();
  ExitCode Run(int argc, char** argv);

 private:
  CLI::App& Add(const std::string& name, const std::string& summary, const std::string& examples,
                std::function<ExitCode()> action);
  ExitCode Complete() const;

  // These are in command_list.cc.
  CLI::Option* AddSelectors(CLI::App& command);
  CLI::Option* AddWindow(CLI::App& command);
  void AddListener(CLI::App& command, CLI::Option* prerequisite);
  void AddProjectCommands();
  void AddRunCommands();
  void AddUpkeepCommands();
  void AddBranchCommands();
  void AddTest();
  void AddProofCommands();
  void AddWatchCommands();
  void AddCompletion();
  void AddSql();

  CLI::App app_{"silt keeps Delta Lake tables up to date incrementally.", "silt"};
  std::map<CLI::App*, std::function<ExitCode()>> actions_;
  CommonOptions common_;
  run::RunRequest request_;
  SqlOptions sql_;
  ImportOptions import_;
  DiffOptions diff_;
  LineageOptions lineage_;
  run::TestRequest new_test_;
  std::string branch_;
  std::string branch_action_ = "list";
  bool undoes_ = false;
  std::optional<std::string> folder_;
  std::optional<std::string> database_url_;
  std::optional<ParsedTime> start_;
  std::optional<ParsedTime> end_;
  std::string model_;
  int64_t version_ = 0;
  std::optional<int64_t> pause_ms_;
  monitor::HistoryRequest history_;
  web::Listener listener_;
  std::string shell_ = "bash";
  bool lists_models_ = false;
  bool serves_ = false;
  bool notifies_ = false;
  bool is_continuous_ = false;
  bool is_dry_run_ = false;
  bool is_strict_ = false;
  bool is_confirmed_ = false;
};

}  // namespace silt::cli
