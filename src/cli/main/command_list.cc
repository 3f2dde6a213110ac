// Each command's arguments and help, from which docs/commands.md is generated.

#include "base/units.h"
#include "cli/main/command_line.h"

namespace silt::cli {

CLI::Option* CommandLine::AddSelectors(CLI::App& command) {
  return command
      .add_option(
          "MODEL", request_.selectors,
          "Which models (default: all). a+ adds those downstream of a, and +a those upstream")
      ->type_name("");
}

CLI::Option* CommandLine::AddWindow(CLI::App& command) {
  CLI::Option* start = AddParsed(command, "--start", start_, ParseIsoTime, "TIME", "2024-01-15",
                                 "The start of the range, in each model's time zone");
  CLI::Option* end = AddParsed(command, "--end", end_, ParseIsoTime, "TIME", "2024-01-16",
                               "The end of the range, exclusive");
  end->needs(start);
  return start->needs(end);
}

void CommandLine::AddListener(CLI::App& command, CLI::Option* prerequisite) {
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

void CommandLine::AddProjectCommands() {
  CLI::App& init = Add(
      "init", "Write an example project, or one that replicates a database",
      "silt init demo && cd demo && silt run\nsilt init shop --from \"$DATABASE_URL\"", [this] {
        const std::string folder = folder_.value_or(common_.project.value_or("."));
        return database_url_ ? InitFrom(*database_url_, folder, common_) : Init(folder, common_);
      });
  init.add_option("DIR", folder_, "Where to write it (default: the current folder)")->type_name("");
  init.add_option("--from", database_url_, "Replicate all tables of this database")
      ->type_name("URL");

  CLI::App& import =
      Add("import", "Convert a dbt, SQLMesh or Lakeflow project, and list what is left to do",
          "silt import dbt ../shop\nsilt import sqlmesh ../shop --project lake",
          [this] { return Import(import_, common_); });
  import.add_option("TOOL", import_.tool, "dbt, sqlmesh or lakeflow")
      ->required()
      ->type_name("")
      ->transform(CLI::IsMember({"dbt", "sqlmesh", "lakeflow"}, CLI::ignore_case).description(""));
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

void CommandLine::AddRunCommands() {
  CLI::App& run =
      Add("run", "Process what is new, then stop",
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
    command->add_option("--engine", request_.engine, "Override the models' engine: native or spark")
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

  CLI::App& drop =
      Add("drop", "Remove a model's table, progress and replication slot",
          "silt drop bronze.orders --yes", [this] { return Drop(model_, is_confirmed_, common_); });
  drop.add_option("MODEL", model_, "Which model")->required()->type_name("");
  drop.add_flag("--yes", is_confirmed_, "Do not ask for confirmation");
}

void CommandLine::AddUpkeepCommands() {
  CLI::App& vacuum = Add("vacuum", "Delete the files that no version of the last 7 days needs",
                         "silt vacuum --dry-run\nsilt vacuum 'bronze.*'",
                         [this] { return Vacuum(request_.selectors, is_dry_run_, common_); });
  AddSelectors(vacuum);
  CLI::App& purge =
      Add("purge", "Permanently erase deleted rows and old values, and give up the tables' history",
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

void CommandLine::AddBranchCommands() {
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

void CommandLine::AddTest() {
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
        throw UsageError("--query takes an input's name and a query, as in 'a.b=FROM a.b LIMIT 3'");
      }
      new_test_.queries[text.substr(0, end)] = text.substr(end + 1);
    }
  };
  test.add_option_function<std::vector<std::string>>("--query", take_queries,
                                                     "Choose an input's rows")
      ->type_name("INPUT=SQL")
      ->needs(create);
}

void CommandLine::AddProofCommands() {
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

void CommandLine::AddWatchCommands() {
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

void CommandLine::AddCompletion() {
  CLI::App& completion = Add("completion", "Print a shell completion script",
                             "source <(silt completion bash)", [this] { return Complete(); });
  completion.add_option("SHELL", shell_, "bash (the default), zsh or fish")
      ->type_name("")
      ->transform(CLI::IsMember({"bash", "zsh", "fish"}, CLI::ignore_case).description(""));
  completion.add_flag("--models", lists_models_,
                      "Print the models' names, for the script's own use");
}

void CommandLine::AddSql() {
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

}  // namespace silt::cli
