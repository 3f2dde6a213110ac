#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <map>

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/completion.h"

namespace silt::cli {
namespace {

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

// The commands, and the variables that their arguments are read into.
class CommandLine {
 public:
  CommandLine() {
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

  ExitCode Run(int argc, char** argv) {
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

 private:
  CLI::App& Add(const std::string& name, const std::string& summary, const std::string& examples,
                std::function<ExitCode()> action) {
    CLI::App* command = app_.add_subcommand(name, summary);
    command->footer("Examples:\n  " + ReplaceAll(examples, "\n", "\n  "));
    actions_[command] = std::move(action);
    return *command;
  }

  CLI::Option* AddSelectors(CLI::App& command) {
    return command
        .add_option(
            "MODEL", request_.selectors,
            "Which models (default: all). a+ adds those downstream of a, and +a those upstream")
        ->type_name("");
  }

  CLI::Option* AddWindow(CLI::App& command) {
    CLI::Option* start = AddParsed(command, "--start", start_, ParseIsoTime, "TIME", "2024-01-15",
                                   "The start of the range, in each model's time zone");
    CLI::Option* end = AddParsed(command, "--end", end_, ParseIsoTime, "TIME", "2024-01-16",
                                 "The end of the range, exclusive");
    end->needs(start);
    return start->needs(end);
  }

  void AddListener(CLI::App& command, CLI::Option* prerequisite) {
    CLI::Option* host =
        command
            .add_option(
                "--host", listener_.host,
                "The address to listen on (default: 127.0.0.1). Any but loopback needs SILT_TOKEN")
            ->type_name("ADDRESS");
    CLI::Option* port =
        command
            .add_option("--port", listener_.port,
                        "The port to listen on (default: 8377). 0 takes any free port")
            ->type_name("N")
            ->check(CLI::Range(0, 65535).description(""));
    if (prerequisite != nullptr) {
      host->needs(prerequisite);
      port->needs(prerequisite);
    }
  }

  void AddProjectCommands() {
    CLI::App& init = Add(
        "init", "Write an example project, or one that replicates a database",
        "silt init demo && cd demo && silt run\nsilt init shop --from \"$DATABASE_URL\"", [this] {
          const std::string folder = folder_.value_or(common_.project.value_or("."));
          return database_url_ ? InitFrom(*database_url_, folder, common_) : Init(folder, common_);
        });
    init.add_option("DIR", folder_, "Where to write it (default: the current folder)")
        ->type_name("");
    init.add_option("--from", database_url_, "Replicate all tables of this database")
        ->type_name("URL");

    CLI::App& import =
        Add("import", "Convert a dbt, SQLMesh or Lakeflow project, and list what is left to do",
            "silt import dbt ../shop\nsilt import sqlmesh ../shop --project lake",
            [this] { return Import(import_, common_); });
    import.add_option("TOOL", import_.tool, "dbt, sqlmesh or lakeflow")
        ->required()
        ->type_name("")
        ->transform(
            CLI::IsMember({"dbt", "sqlmesh", "lakeflow"}, CLI::ignore_case).description(""));
    import.add_option("DIR", import_.folder, "The folder of the project to convert")
        ->required()
        ->type_name("");
    import
        .add_option("--dialect", import_.dialect,
                    "The SQL dialect of a dbt project (default: from its profile)")
        ->type_name("NAME");
    import.add_flag_callback(
        "--no-copy", [this] { import_.copies_sources = false; },
        "Leave source tables in their DuckDB file");
    import.add_option("--python", import_.python, "The Python that has dbt or SQLMesh")
        ->type_name("PROGRAM");
  }

  void AddRunCommands() {
    CLI::App& run = Add(
        "run", "Process what is new, then stop",
        "silt run\nsilt run silver.payments+ --full-refresh\n"
        "silt run --start 2024-01-15 --end 2024-01-16\nsilt run --continuous\nsilt run --branch "
        "fix-tax",
        [this] {
          return is_continuous_
                     ? RunContinuously(request_, pause_ms_.value_or(1000),
                                       serves_ ? std::optional(listener_) : std::nullopt, common_)
                     : cli::Run(request_, common_);
        });
    CLI::App& plan = Add("plan", "Show what run would do and why, and write nothing",
                         "silt plan\nsilt plan silver.payments+ --full-refresh",
                         [this] { return Plan(request_, common_); });
    for (CLI::App* command : {&run, &plan}) {
      AddSelectors(*command);
      AddWindow(*command);
      command->add_flag("--full-refresh", request_.full_refresh, "Rebuild the tables from scratch");
      command
          ->add_flag("--compare", request_.compares,
                     "Read the source databases' tables in full, and write the rows that differ")
          ->excludes("--full-refresh");
      command
          ->add_flag("--forward-only", request_.is_forward_only,
                     "In a branch, apply edits to new rows only, and do not rebuild")
          ->excludes("--full-refresh");
    }
    CLI::Option* continuous =
        run.add_flag("--continuous", is_continuous_,
                     "Stay up and process what arrives, until Ctrl-C or SIGTERM")
            ->excludes("--full-refresh", "--compare", "--start");
    AddParsed(
        run, "--poll-interval", pause_ms_,
        [](std::string_view text) {
          return ParseDurationMillis(text) > 0 ? ParseDurationMillis(text) : std::nullopt;
        },
        "DURATION", "'5 seconds'", "How often to look for new input (default: '1 second')")
        ->needs(continuous);
    AddListener(run, run.add_flag("--serve", serves_, "Also serve the web page and the metrics")
                         ->needs(continuous));

    CLI::App& backfill =
        Add("backfill", "Recompute a range of time, in a model and downstream",
            "silt backfill gold.daily --start 2024-01-01 --end 2024-02-01 --dry-run", [this] {
              request_.is_backfill = true;
              return is_dry_run_ ? Plan(request_, common_) : cli::Run(request_, common_);
            });
    AddSelectors(backfill)->required()->description("The model to start with");
    AddWindow(backfill)->required();
    for (CLI::App* command : {&run, &backfill}) {
      command
          ->add_option("--engine", request_.engine, "Override the models' engine: native or spark")
          ->type_name("NAME")
          ->transform(CLI::IsMember({"native", "spark"}, CLI::ignore_case).description(""));
    }
    backfill.add_flag("--dry-run", is_dry_run_, "Only show what would be recomputed");

    CLI::App& rewind = Add("rewind", "Restore a model's rows and progress to an earlier version",
                           "silt rewind silver.payments --to-version 41",
                           [this] { return Rewind(model_, version_, common_); });
    rewind.add_option("MODEL", model_, "Which model")->required()->type_name("");
    rewind.add_option("--to-version", version_, "A version from silt.runs or DESCRIBE HISTORY")
        ->required()
        ->type_name("N")
        ->check(CLI::Range(int64_t{0}, INT64_MAX).description(""));

    CLI::App& drop = Add("drop", "Remove a model's table, progress and replication slot",
                         "silt drop bronze.orders --yes",
                         [this] { return Drop(model_, is_confirmed_, common_); });
    drop.add_option("MODEL", model_, "Which model")->required()->type_name("");
    drop.add_flag("--yes", is_confirmed_, "Do not ask for confirmation");
  }

  void AddUpkeepCommands() {
    CLI::App& vacuum = Add("vacuum", "Delete the files that no version of the last 7 days needs",
                           "silt vacuum --dry-run\nsilt vacuum 'bronze.*'",
                           [this] { return Vacuum(request_.selectors, is_dry_run_, common_); });
    AddSelectors(vacuum);
    CLI::App& purge = Add(
        "purge", "Permanently erase deleted rows and old values, and give up the tables' history",
        "silt purge bronze.customers+ --dry-run\nsilt purge bronze.customers+ --yes",
        [this] { return Purge(request_.selectors, is_dry_run_, is_confirmed_, common_); });
    purge.add_option("TABLE", request_.selectors, "Which tables. a+ adds those downstream of a")
        ->required()
        ->type_name("");
    purge.add_flag("--yes", is_confirmed_, "Do not ask for confirmation");
    for (CLI::App* command : {&vacuum, &purge}) {
      command->add_flag("--dry-run", is_dry_run_, "Only show what would be deleted");
    }
  }

  void AddBranchCommands() {
    CLI::App& diff = Add("diff", "Show the columns and rows in which a branch differs",
                         "silt diff --branch fix-tax\nsilt diff --branch fix-tax --format markdown",
                         [this] { return Diff(request_.selectors, diff_, common_); });
    AddSelectors(diff);
    diff.add_option("--format", diff_.format, "text (the default), or markdown for a pull request")
        ->type_name("FORMAT")
        ->transform(CLI::IsMember({"text", "markdown"}, CLI::ignore_case).description(""));
    diff.add_option("--samples", diff_.sample_count,
                    "How many added, removed and changed rows to show (default: 5)")
        ->type_name("N")
        ->check(CLI::Range(0, 10'000).description(""));

    CLI::App& promote =
        Add("promote", "Replace the warehouse's tables with a branch's, without recomputing",
            "silt promote fix-tax --yes\nsilt promote fix-tax --undo",
            [this] { return Promote(branch_, undoes_, is_confirmed_, common_); });
    promote.add_option("NAME", branch_, "Which branch")->required()->type_name("");
    promote.add_flag("--undo", undoes_, "Restore the tables to their state before the promotion");
    promote.add_flag("--yes", is_confirmed_, "Do not ask for confirmation");

    CLI::App& branch = Add("branch", "List the branches, or drop one",
                           "silt branch list\nsilt branch drop fix-tax --yes", [this] {
                             if ((branch_action_ == "drop") == branch_.empty()) {
                               throw UsageError("write silt branch list, or silt branch drop NAME");
                             }
                             return branch_.empty() ? ListBranches(common_)
                                                    : DropBranch(branch_, is_confirmed_, common_);
                           });
    branch.add_option("ACTION", branch_action_, "list (the default) or drop")
        ->type_name("")
        ->transform(CLI::IsMember({"list", "drop"}, CLI::ignore_case).description(""));
    branch.add_option("NAME", branch_, "Which branch to drop")->type_name("");
    branch.add_flag("--yes", is_confirmed_, "Do not ask for confirmation");

    AddSelectors(
        Add("accept", "Clear the state mixed, and keep the rows that an earlier definition wrote",
            "silt accept silver.payments", [this] { return Accept(request_.selectors, common_); }))
        ->required()
        ->description("Which models");
  }

  void AddTest() {
    CLI::App& test =
        Add("test", "Run the unit tests in tests/*.yaml, without the warehouse",
            "silt test\nsilt test 'silver.*'\nsilt test --create gold.daily --rows 20", [this] {
              return new_test_.model.empty() ? Test(request_.selectors, common_)
                                             : CreateTest(new_test_, common_);
            });
    CLI::Option* names =
        test.add_option("NAME", request_.selectors, "Which tests, models or files (default: all)")
            ->type_name("");
    CLI::Option* create =
        test.add_option("--create", new_test_.model, "Write a test of this model from live rows")
            ->type_name("MODEL")
            ->excludes(names);
    test.add_option("--rows", new_test_.row_count,
                    "How many rows to take of each input (default: 10)")
        ->type_name("N")
        ->check(CLI::Range(0, 10'000).description(""))
        ->needs(create);
    const auto take_queries = [this](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const size_t end = text.find('=');
        if (end == std::string::npos) {
          throw UsageError(
              "--query takes an input's name and a query, as in 'a.b=FROM a.b LIMIT 3'");
        }
        new_test_.queries[text.substr(0, end)] = text.substr(end + 1);
      }
    };
    test.add_option_function<std::vector<std::string>>("--query", take_queries,
                                                       "Choose an input's rows")
        ->type_name("INPUT=SQL")
        ->needs(create);
  }

  void AddProofCommands() {
    AddTest();
    CLI::App& lineage =
        Add("lineage", "Trace a model's columns upstream or downstream",
            "silt lineage gold.daily.revenue\nsilt lineage bronze.payments.amount --downstream",
            [this] { return ShowLineage(lineage_, common_); });
    lineage.add_option("MODEL[.COLUMN]", lineage_.name, "Which model, or which of its columns")
        ->required()
        ->type_name("");
    lineage.add_flag("--downstream", lineage_.is_downstream,
                     "Show the columns that are computed from it");
    lineage.add_flag("--conditions", lineage_.with_conditions,
                     "Also follow the columns of filters, joins and groups");

    CLI::App& verify = Add("verify", "Compare tables with a recomputation from scratch",
                           "silt verify\nsilt verify gold.daily",
                           [this] { return Verify(request_.selectors, is_strict_, common_); });
    AddSelectors(verify);
    verify.add_flag("--strict", is_strict_, "Also fail if a model cannot be recomputed");

    CLI::App& check = Add("check", "Find mistakes and unsafe patterns, without running",
                          "silt check\nsilt check --env prod --strict",
                          [this] { return Check(request_.selectors, is_strict_, common_); });
    AddSelectors(check);
    check.add_flag("--strict", is_strict_, "Also fail on warnings");
  }

  void AddWatchCommands() {
    CLI::App& status = Add("status", "Show each model's state, freshness, size and lag",
                           "silt status\nsilt status 'gold.*' --json",
                           [this] { return Status(request_.selectors, notifies_, common_); });
    AddSelectors(status);
    status.add_flag("--notify", notifies_, "Also send alerts and write metrics, as a run does");

    CLI::App& history =
        Add("history", "Show past runs, and add up their rows",
            "silt history bronze.orders --at 2024-01-15\nsilt history --since '30 days' --by model",
            [this] {
              history_.selectors = request_.selectors;
              return ShowHistory(history_, common_);
            });
    AddSelectors(history);
    history
        .add_option("--since", history_.since,
                    "Only runs since this time, or in this period, such as '30 days'")
        ->type_name("TIME");
    history.add_option("--until", history_.until, "Only runs that began before this")
        ->type_name("TIME");
    history.add_option("--by", history_.by, "Add up by day or by model")
        ->type_name("GROUP")
        ->transform(CLI::IsMember({"day", "model"}, CLI::ignore_case).description(""));
    history
        .add_option("--limit", history_.limit,
                    "How many lines to show (default: the newest 30, or all in a range)")
        ->type_name("N")
        ->check(CLI::Range(1, INT32_MAX).description(""));
    history
        .add_option("--at", history_.at,
                    "Show each model's version and mark at this time, or at the end of this day")
        ->type_name("TIME")
        ->excludes("--since", "--until", "--by", "--limit");

    AddListener(Add("serve", "Serve a read-only web page, and Prometheus metrics",
                    "silt serve\nSILT_TOKEN=... silt serve --host 0.0.0.0",
                    [this] { return Serve(listener_, common_); }),
                nullptr);
  }

  void AddCompletion() {
    CLI::App& completion = Add("completion", "Print a shell completion script",
                               "source <(silt completion bash)", [this] { return Complete(); });
    completion.add_option("SHELL", shell_, "bash (the default), zsh or fish")
        ->type_name("")
        ->transform(CLI::IsMember({"bash", "zsh", "fish"}, CLI::ignore_case).description(""));
    completion.add_flag("--models", lists_models_,
                        "Print the models' names, for the script's own use");
  }

  ExitCode Complete() const {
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

  void AddSql() {
    CLI::App& sql = Add("sql", "Run SQL on the tables, or open a shell",
                        "silt sql \"SELECT * FROM gold.daily_revenue\"\n"
                        "silt sql 'DESCRIBE HISTORY delta.`/data/events`'",
                        [this] { return Sql(sql_, common_); });
    sql.add_option("STATEMENTS", sql_.statements,
                   "SQL statements, separated by semicolons (default: standard input)")
        ->type_name("");
    sql.add_option("-f,--file", sql_.file, "Read the statements from a file")->type_name("FILE");
    sql.add_option("--format", sql_.format, "table (the default), csv or json")
        ->type_name("FORMAT")
        ->transform(CLI::IsMember({"table", "csv", "json"}, CLI::ignore_case).description(""));
    sql.add_option("--output", sql_.output,
                   "Write the last result to a .parquet, .csv, .json or .xlsx file")
        ->type_name("FILE");
  }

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

}  // namespace
}  // namespace silt::cli

int main(int argc, char** argv) {
  // A full disk or a size limit must show as a failed write, which is then reported.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return static_cast<int>(silt::cli::CommandLine().Run(argc, argv));
  } catch (const std::exception& error) {
    return static_cast<int>(silt::cli::Report(error));
  }
}
