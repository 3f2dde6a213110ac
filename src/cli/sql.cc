#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <iterator>

#include "base/strings.h"
#include "cli/commands.h"
#include "cli/progress_lines.h"
#include "cli/result_printer.h"
#include "cli/shell.h"
#include "cli/workbook_output.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "statements/executor.h"

namespace silt::cli {
namespace {

bool IsWorkbook(const std::string& path) {
  return Lower(path).ends_with(".xlsx");
}

// The options of DuckDB's COPY for a file of this name.
std::string CopyOptions(const std::string& path) {
  const std::string name = Lower(path);
  for (const char* format : {"parquet", "csv", "json"}) {
    if (name.ends_with(std::string(".") + format)) {
      return fmt::format("(FORMAT {})", format);
    }
  }
  throw UsageError("--output is {}, and must end in .parquet, .csv, .json or .xlsx", path);
}

class ScriptRunner {
 public:
  ScriptRunner(engine::Session& session, std::string format, std::optional<std::string> output)
      : session_(session),
        executor_(session),
        format_(std::move(format)),
        output_(std::move(output)) {}

  // Stops at the first statement that fails. `origin` names the script in errors.
  void Run(const std::string& script, const std::string& origin) {
    size_t start = 0;
    std::string_view current = script;
    try {
      const std::vector<std::string_view> statements = engine::SplitStatements(script);
      for (const std::string_view& statement : statements) {
        current = statement;
        start = statement.data() - script.data();
        RunOne(statement, &statement == &statements.back());
      }
    } catch (const Error& error) {
      progress_.reset();
      const auto* sql = dynamic_cast<const engine::SqlError*>(&error);
      const int line = engine::LineAt(script, start) +
                       (sql != nullptr ? sql->LineIn(current).value_or(1) : 1) - 1;
      if (error.exit_code() != ExitCode::kFailed ||
          (origin.empty() && Trim(script).find('\n') == std::string::npos)) {
        throw;
      }
      throw Error("{}{}: {}", origin.empty() ? "line " : origin + ":", line, error.what());
    }
  }

 private:
  // A statement's counts are shown only if it is the last, so that a script prints just its
  // queries.
  void RunOne(std::string_view statement, bool is_last) {
    progress_.emplace().Add(Excerpt(statement), session_);
    const statements::Outcome outcome = executor_.Execute(statement);
    const auto printer = MakeResultPrinter(format_, [this](std::string_view text) { Print(text); });
    if (is_last && output_) {
      if (!outcome.query) {
        throw UsageError("the last statement gives no rows for --output");
      }
      const std::string rows = "FROM " + engine::Enclose(*outcome.query);
      session_.Stream(
          IsWorkbook(*output_)
              ? fmt::format("SELECT {} AS Count", WriteWorkbook(session_, rows, *output_))
              : fmt::format("COPY ({}) TO {} {}", rows, engine::QuoteText(*output_),
                            CopyOptions(*output_)),
          *printer);
    } else if (outcome.query && (is_last || !outcome.is_summary)) {
      session_.Stream(*outcome.query, *printer);
    }
    progress_.reset();
  }

  void Print(std::string_view text) {
    progress_.reset();
    if (std::fwrite(text.begin(), 1, text.size(), stdout) != text.size() ||
        std::fflush(stdout) != 0) {
      throw Error("cannot write to standard output: {}", std::generic_category().message(errno));
    }
  }

  engine::Session& session_;
  statements::Executor executor_;
  std::string format_;
  std::optional<std::string> output_;
  std::optional<ProgressLines> progress_;
};

}  // namespace

ExitCode Sql(const SqlOptions& options, const CommonOptions& common) {
  if (options.statements && options.file) {
    throw UsageError("give either statements or --file, and not both");
  }
  std::optional<std::string> script = options.statements;
  if (options.file && options.file != "-") {
    script = AllStorage()->ReadIfPresent(AbsolutePath(*options.file));
    if (!script) {
      throw UsageError("there is no file {}", *options.file);
    }
  } else if (!script && (options.file || isatty(STDIN_FILENO) == 0)) {
    script.emplace(std::istreambuf_iterator<char>(std::cin), std::istreambuf_iterator<char>());
  }
  std::optional<std::string> output;
  if (options.output) {
    if (!IsWorkbook(*options.output)) {
      CopyOptions(*options.output);
    }
    output = AbsolutePath(*options.output);
  }
  const auto workspace = OpenWorkspace(common);
  ScriptRunner runner(workspace->session(), options.format.value_or(common.json ? "json" : "table"),
                      output);
  if (script) {
    runner.Run(*script, options.file.value_or(""));
  } else {
    RunShell(workspace->session(), [&](const std::string& text) { runner.Run(text, ""); });
  }
  return ExitCode::kDone;
}

}  // namespace silt::cli
