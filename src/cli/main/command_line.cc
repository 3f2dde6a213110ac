#include "cli/main/command_line.h"

#include <malloc.h>

#include "base/log.h"
#include "base/units.h"
#include "base/version.h"
#include "cli/completion.h"

namespace silt::cli {
namespace {

void AddCommonOptions(CLI::App& app, CommonOptions& options) {
  app.add_option("--project", options.project, "The project's folder (default: the current one)")
      ->type_name("DIR");
  app.add_option("--env", options.environment, "Apply this entry of `environments` in silt.yaml")
      ->type_name("NAME");
  app.add_option("--threads", options.database.threads,
                 "How many threads to use (default: all cores)")
      ->type_name("N")
      ->check(CLI::Range(1, 4096).description(""));
  AddParsed(
      app, "--memory-limit", options.database.memory_limit_bytes,
      [](std::string_view text) { return ParseBytes(text) > 0 ? ParseBytes(text) : std::nullopt; },
      "SIZE", "2GB", "Spill to disk beyond this, as in 2GB (default: 80% of memory)");
  AddParsed(
      app, "--now", options.database.now_micros,
      [](std::string_view text) {
        const auto time = ParseIsoTime(text);
        return time ? std::optional(time->micros) : std::nullopt;
      },
      "TIME", "'2024-01-15 10:00:00'", "Set the clock for intervals and current_timestamp (UTC)");
  app.add_flag("--json", options.json, "Print results as JSON");
  const auto choose_logs = [](const std::string& format) {
    if (format == "json") {
      UseJsonLogs();
    }
  };
  app.add_option_function<std::string>("--log-format", choose_logs,
                                       "The format of standard error: text (the default) or json")
      ->type_name("FORMAT")
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case).description(""));
}

void RefuseExtras(const CLI::App& app) {
  const std::vector<std::string> extras = app.remaining(true);
  const auto extra =
      std::ranges::find_if(extras, [](const std::string& word) { return word != "--"; });
  if (extra == extras.end()) {
    return;
  }
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands()[0];
  std::vector<std::string> known;
  if (extra->starts_with('-')) {
    for (const CLI::Option* option :
         command.get_options([](const CLI::Option* each) { return each->nonpositional(); })) {
      known.push_back(option->get_name());
    }
  } else if (&command == &app) {
    for (const CLI::App* each : app.get_subcommands(nullptr)) {
      known.push_back(each->get_name());
    }
  } else {
    throw UsageError("silt {} has no use for {}. Put an argument that has spaces in quotes.",
                     command.get_name(), *extra);
  }
  throw UsageError("there is no {} {}. {}", extra->starts_with('-') ? "option" : "command", *extra,
                   Suggest(*extra, known));
}

}  // namespace

CommandLine::CommandLine() {
  app_.set_version_flag("--version", fmt::format("silt {}", kVersion));
  app_.footer(
      "Start with: silt init demo\n\nExit codes:\n"
      "  0  Success\n"
      "  1  A model, statement, test or verification failed, a promotion was refused, or status "
      "found a stale model\n"
      "  2  Wrong usage, or a mistake in the project\n"
      "  3  Another run holds a model's lock. The other models have run");
  app_.require_subcommand(0, 1);
  app_.get_formatter()->enable_footer_formatting(false);
  AddCommonOptions(app_, common_);
  AddProjectCommands();
  AddRunCommands();
  AddUpkeepCommands();
  AddBranchCommands();
  AddProofCommands();
  AddWatchCommands();
  AddSql();
  AddCompletion();
  for (const auto& [command, action] : actions_) {
    AddCommonOptions(*command, common_);
    command->allow_extras();
  }
  for (const char* name : {"run", "plan", "backfill", "verify", "check", "status", "history",
                           "serve", "sql", "lineage", "diff"}) {
    app_.get_subcommand(name)
        ->add_option("--branch", common_.branch,
                     "Use this branch's tables in place of the warehouse's")
        ->type_name("NAME")
        // An unset variable in a script must not stand for the warehouse itself.
        ->check([](const std::string& name) { return name.empty() ? "the name is empty" : ""; });
  }
  app_.get_subcommand("run")
      ->get_option("--branch")
      ->excludes("--continuous")
      ->description("Build only the edited models and those downstream, in this branch");
  app_.get_subcommand("diff")->get_option("--branch")->required()->description("Which branch");
  app_.allow_extras();
}

ExitCode CommandLine::Run(int argc, char** argv) {
  try {
    app_.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) {
      const std::string words = Lower(Join({argv, argv + argc}, "="));
      if (words.find("--log-format=json") != std::string::npos) {
        UseJsonLogs();
      }
      throw UsageError("{}. See silt --help.", error.what());
    }
    app_.exit(error);
    return ExitCode::kDone;
  }
  RefuseExtras(app_);
  if (app_.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app_.help());
    return ExitCode::kUsage;
  }
  if (start_) {
    request_.window = {*start_, *end_};
  }
  if (common_.database.memory_limit_bytes) {
    // Buffers larger than DuckDB's blocks then go back to the system as soon as they are freed.
    mallopt(M_MMAP_THRESHOLD, 300'000);
    // Each arena keeps what its threads have freed.
    mallopt(M_ARENA_MAX, static_cast<int>(1 + (*common_.database.memory_limit_bytes >> 28)));
  }
  return actions_.at(app_.get_subcommands()[0])();
}

CLI::App& CommandLine::Add(const std::string& name, const std::string& summary,
                           const std::string& examples, std::function<ExitCode()> action) {
  CLI::App* command = app_.add_subcommand(name, summary);
  command->footer("Examples:\n  " + ReplaceAll(examples, "\n", "\n  "));
  actions_[command] = std::move(action);
  return *command;
}

ExitCode CommandLine::Complete() const {
  if (lists_models_) {
    return ListModels(common_);
  }
  std::vector<CommandWords> commands;
  for (const CLI::App* command : app_.get_subcommands(nullptr)) {
    CommandWords& words = commands.emplace_back(command->get_name(), command->get_description());
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& name : option->get_lnames()) {
        words.options.push_back("--" + name);
      }
    }
  }
  fmt::print("{}", CompletionScript(shell_, commands));
  return ExitCode::kDone;
}

}  // namespace silt::cli
