#include <CLI/CLI.hpp>
#include <csignal>

#include "base/clock.h"
#include "base/strings.h"
#include "base/units.h"
#include "base/version.h"
#include "cli/commands.h"

namespace silt::cli {
namespace {

// An option whose text `parse` turns into a number.
void AddParsed(CLI::App& app, const std::string& name, std::optional<int64_t>& target,
               const std::function<std::optional<int64_t>(std::string_view)>& parse,
               const std::string& type, const std::string& example, const std::string& help) {
  const auto take = [=, &target](const std::string& text) {
    target = parse(text);
    if (!target) {
      throw UsageError("{} is {}, and must be a {} such as {}", name, text, Lower(type), example);
    }
  };
  app.add_option_function<std::string>(name, take, help)->type_name(type);
}

void AddCommonOptions(CLI::App& app, CommonOptions& options) {
  app.add_option("--project", options.project, "The project's folder (default: the current one)")
      ->type_name("DIR");
  app.add_option("--env", options.environment, "Apply this entry of `environments` in silt.yaml")
      ->type_name("NAME");
  app.add_option("--threads", options.engine.threads,
                 "How many threads to use (default: all cores)")
      ->type_name("N")
      ->check(CLI::Range(1, 4096).description(""));
  AddParsed(
      app, "--memory-limit", options.engine.memory_limit_bytes,
      [](std::string_view text) { return ParseBytes(text) > 0 ? ParseBytes(text) : std::nullopt; },
      "SIZE", "2GB", "Spill to disk beyond this, as in 2GB (default: 80% of memory)");
  AddParsed(
      app, "--now", options.engine.now_micros,
      [](std::string_view text) {
        const auto time = ParseIsoTime(text);
        return time ? std::optional(time->micros) : std::nullopt;
      },
      "TIME", "'2024-01-15 10:00:00'", "Set the clock for current_timestamp and the run log (UTC)");
  app.add_flag("--json", options.json, "Print results as JSON");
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
    known = {"init", "run", "sql"};
  } else {
    throw UsageError("silt {} has no use for {}. Put an argument that has spaces in quotes.",
                     command.get_name(), *extra);
  }
  throw UsageError("there is no {} {}. {}", extra->starts_with('-') ? "option" : "command", *extra,
                   Suggest(*extra, known));
}

ExitCode Main(int argc, char** argv) {
  CLI::App app("silt keeps Delta Lake tables up to date incrementally.", "silt");
  app.set_version_flag("--version", fmt::format("silt {}", kVersion));
  app.footer(
      "Start with: silt init demo\nExit codes: 0 done, 1 failed, 2 wrong usage or a project error, "
      "3 another run holds a model.");
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);
  CommonOptions common;
  AddCommonOptions(app, common);

  std::optional<std::string> init_folder;
  CLI::App* init = app.add_subcommand("init", "Write an example project with its data");
  init->add_option("DIR", init_folder, "Where to write it (default: the current folder)")
      ->type_name("");
  init->footer("Example:\n  silt init demo && cd demo && silt run");

  run::RunRequest request;
  CLI::App* run = app.add_subcommand("run", "Process what is new, then stop");
  run->add_option("MODEL", request.selectors,
                  "Which models (default: all). a+ adds what depends on a, +a what a needs")
      ->type_name("");
  run->add_flag("--full-refresh", request.full_refresh, "Rebuild the tables from scratch");
  run->footer("Examples:\n  silt run\n  silt run silver.payments+ --full-refresh");

  SqlOptions sql_options;
  CLI::App* sql = app.add_subcommand("sql", "Run SQL on the tables, or open a shell");
  sql->add_option("STATEMENTS", sql_options.statements,
                  "Separated by semicolons. Without any, reads standard input")
      ->type_name("");
  sql->add_option("-f,--file", sql_options.file, "Read the statements from a file")
      ->type_name("FILE");
  sql->add_option("--format", sql_options.format, "table (the default), csv or json")
      ->type_name("FORMAT")
      ->transform(CLI::IsMember({"table", "csv", "json"}, CLI::ignore_case).description(""));
  sql->add_option("--output", sql_options.output,
                  "Write the last result to a .parquet, .csv or .json file")
      ->type_name("FILE");
  sql->footer(
      "Examples:\n  silt sql \"SELECT * FROM gold.daily_revenue\"\n"
      "  silt sql 'DESCRIBE HISTORY delta.`/data/events`'");

  for (CLI::App* command : {init, run, sql}) {
    AddCommonOptions(*command, common);
    command->allow_extras();
  }
  app.allow_extras();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) {
      throw UsageError("{}. See silt --help.", error.what());
    }
    app.exit(error);
    return ExitCode::kDone;
  }
  RefuseExtras(app);
  if (*init) {
    return Init(init_folder.value_or(common.project.value_or(".")), common);
  }
  if (*run) {
    return Run(request, common);
  }
  if (*sql) {
    return Sql(sql_options, common);
  }
  fmt::print(stderr, "{}", app.help());
  return ExitCode::kUsage;
}

}  // namespace
}  // namespace silt::cli

int main(int argc, char** argv) {
  // A full disk or a size limit must show as a failed write, which is then reported.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return static_cast<int>(silt::cli::Main(argc, argv));
  } catch (const std::exception& error) {
    return static_cast<int>(silt::cli::Report(error));
  }
}
