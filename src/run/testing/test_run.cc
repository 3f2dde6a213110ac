#include "run/testing/test_run.h"

#include <fnmatch.h>

#include "base/ids.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "run/executing/batch_writer.h"
#include "run/executing/model_run.h"
#include "run/make_step.h"
#include "run/testing/given_source.h"
#include "run/testing/test_inputs.h"
#include "storage/path.h"

namespace silt::run {
namespace {

bool EndsInOrderBy(const std::string& query) {
  int depth = 0;
  return std::ranges::any_of(engine::Tokenize(query), [&](const engine::Token& token) {
    depth += (token.Opens() ? 1 : 0) - (token.Closes() ? 1 : 0);
    return depth == 0 && token.Is("ORDER");
  });
}

// A query for the rows of one of the query's common table expressions.
std::string QueryOfCte(const std::string& query, const std::string& wanted) {
  engine::TokenReader reader(query);
  std::vector<std::string> names;
  for (bool has_more = reader.Accept("WITH RECURSIVE") || reader.Accept("WITH"); has_more;
       has_more = reader.Accept(",")) {
    names.push_back(reader.Name());
    if (!reader.Sees("AS")) {
      reader.Until({"AS"});
    }
    reader.Expect("AS");
    reader.Accept("NOT");
    reader.Accept("MATERIALIZED");
    reader.Parenthesized();
    if (EqualsIgnoreCase(names.back(), wanted)) {
      return fmt::format("{} FROM {}", query.substr(0, reader.Previous().end()),
                         engine::QuoteName(wanted));
    }
  }
  throw Error("the query has no CTE {}. {}", wanted, Suggest(wanted, names));
}

std::optional<ParsedTime> TimeVariable(const project::TestBatch& batch, const std::string& name) {
  const auto found = batch.variables.find(name);
  const auto time = found != batch.variables.end() ? ParseIsoTime(found->second.raw) : std::nullopt;
  if (found != batch.variables.end() && !time) {
    throw Error("{} is {}, and must be a time such as 2024-01-15", name, found->second.raw);
  }
  return time;
}

// As in SQLMesh, an end that is a date includes that day.
std::optional<Window> WindowOf(const project::TestBatch& batch) {
  const auto start = TimeVariable(batch, "start");
  auto end = TimeVariable(batch, "end");
  if (!start && !end) {
    return std::nullopt;
  }
  end = end ? end : start;
  end->micros += end->has_time ? 0 : kMicrosPerDay;
  return Window{start.value_or(ParsedTime()), *end};
}

// Nothing is written there, since each test has a warehouse of its own.
WorkspaceOptions WithoutWarehouse(WorkspaceOptions options) {
  options.warehouse = fmt::format("/silt-no-warehouse-{}", NewId());
  options.branch.reset();
  options.table_lookup = TableLookup::kLastKnown;
  return options;
}

}  // namespace

// One test on its way through its batches.
class TestBench::Execution {
 public:
  Execution(TestBench& bench, const project::UnitTest& test)
      : storage_(bench.storage_),
        options_(bench.options_),
        model_(ModelOf(*bench.project_, test)),
        inputs_(*bench.project_, bench.lineage_, model_),
        tables_(inputs_.TablesOf(test)) {
    options_.warehouse = storage::JoinPath(bench.project_->session().ScratchFolder(), NewId());
    options_.loads_python = model_.model.function.has_value();
    options_.left_out_models = tables_;
    // Only a run can tell what a function gives.
    const bool runs_kind = (test.table && !model_.is_view()) || model_.model.function;
    if (std::erase(options_.left_out_models, model_.model.name) > 0 && runs_kind) {
      throw Error(
          "the model's own table is among the inputs, so its batches cannot fill that. Give "
          "earlier batches instead.");
    }
    // As in SQLMesh, a model's own table is empty unless the test gives it.
    if (!runs_kind && model_.model.self_line &&
        !model_.model.batch_macros.contains("is_incremental") &&
        std::ranges::count(tables_, model_.model.name) == 0) {
      tables_.push_back(model_.model.name);
    }
    for (const project::TestBatch& batch : test.batches) {
      Begin(batch);
      if (runs_kind) {
        RunKind(batch);
      }
    }
  }

  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution() {
    try {
      storage_->RemoveFolder(*options_.warehouse);
    } catch (const Error&) {
      return;  // It goes with the scratch folder.
    }
  }

  engine::Session& session() const { return workspace_->session(); }

  TextRows Table() {
    if (model_.is_view()) {
      return Query();
    }
    session().warehouse().Refresh();
    return session().warehouse().HasTable(model_.model.name)
               ? TextRows::Of(session(), "FROM " + engine::QuoteTable(model_.model.name))
               : TextRows();
  }

  // Of the last batch.
  TextRows Query(const std::optional<std::string>& cte = std::nullopt) {
    if (model_.model.function) {
      return Table();
    }
    if (model_.source && !inputs_.source()) {
      throw Error("the query reads @source. Give that as the input named source.");
    }
    const engine::Relation source =
        model_.source ? GivenAsSource(session(), *inputs_.source()) : engine::Relation();
    const std::string query = QueryOver(source.sql());
    session().SetClock(bindings_.now_micros);
    return TextRows::Of(session(),
                        cte ? QueryOfCte(query, *cte) : WithDeclaredColumns(step_->model, query));
  }

  bool is_ordered() const { return EndsInOrderBy(step_->model.query); }

 private:
  static const Step& ModelOf(Workspace& project, const project::UnitTest& test) {
    std::vector<std::string> names;
    for (const Step& step : project.pipeline().steps()) {
      names.push_back(step.model.DisplayName());
    }
    const engine::TableName name = Split(ReplaceAll(test.model, "\"", ""), '.');
    const Step* step = project.pipeline().Find(name);
    // SQLMesh may name a catalog before it.
    if (step == nullptr && name.size() == 3) {
      step = project.pipeline().Find({name[1], name[2]});
    }
    if (step == nullptr) {
      throw Error("there is no model {}. {}", test.model, Suggest(test.model, names));
    }
    return *step;
  }

  std::string QueryOver(const std::string& source) const {
    project::Bindings bindings = bindings_;
    bindings.source = source;
    return project::ExpandBatchMacros(step_->model.query, bindings);
  }

  // Variables are filled in as a project is read, so a batch with others opens it anew.
  void Begin(const project::TestBatch& batch) {
    const auto raw = [](const auto& entry) { return std::pair(entry.first, entry.second.raw); };
    shadows_.reset();
    if (!workspace_ || !std::ranges::equal(batch.variables, options_.variables, {}, raw, raw)) {
      options_.variables = batch.variables;
      if (const auto now = TimeVariable(batch, "execution_time")) {
        options_.database.now_micros = now->micros;
      }
      workspace_ = std::make_unique<Workspace>(storage_, options_);
      step_ = workspace_->pipeline().Find(model_.model.name);
      if (step_ == nullptr) {
        throw Error("{}", Join(workspace_->pipeline().mistakes(), "\n"));
      }
    }
    bindings_ = step_->model.Bind(workspace_->NowMicros());
    bindings_.interval =
        WindowOf(batch).value_or(Window{{}, {.micros = kMicrosPerDay}}).In(bindings_.zone);
    bindings_.is_incremental = std::ranges::count(tables_, model_.model.name) > 0;
    inputs_.Add(batch);
    shadows_ = inputs_.Install(session(), tables_, std::bind_front(&Execution::QueryOver, this));
  }

  // Audits judge real rows, and statements may reach outside, so both are left out.
  void RunKind(const project::TestBatch& batch) {
    project::Model model = step_->model;
    model.audits.clear();
    model.audit_inputs.clear();
    model.statements.clear();
    Step step = MakeStep(std::move(model), workspace_->pipeline().library().connections);
    if (step.source) {
      step.source = MakeGivenSource(inputs_.source(), step.source->gives_change_rows());
    }
    RunOptions options{.is_catching_up = true};
    if (step.uses_intervals()) {
      options.window = WindowOf(batch);
      if (!options.window) {
        throw Error(
            "the model has intervals. Give the test, or each batch, vars with a start and an end.");
      }
      // A test's rows may be older than the model's own start.
      std::optional<int64_t>& start = step.model.schedule.start_micros;
      start = std::min(start.value_or(INT64_MAX), options.window->In(bindings_.zone).start_micros);
    }
    // Such a table equals its query, whichever way it is refreshed.
    if (step.kind->traits().mirrors_query()) {
      options.trial = Trial{session().warehouse().TableNamed(step.model.name)};
    }
    ModelResult result;
    RunStoredModel(*workspace_, step, options, result);
  }

  std::shared_ptr<storage::Storage> storage_;
  WorkspaceOptions options_;
  const Step& model_;  // As the project has it, without the test's variables.
  TestInputs inputs_;
  std::vector<engine::TableName> tables_;
  std::unique_ptr<Workspace> workspace_;
  const Step* step_ = nullptr;
  project::Bindings bindings_;
  std::shared_ptr<void> shadows_;
};

TestBench::TestBench(std::shared_ptr<storage::Storage> storage, WorkspaceOptions options)
    : storage_(std::move(storage)),
      options_(WithoutWarehouse(std::move(options))),
      project_(std::make_unique<Workspace>(storage_, options_)),
      lineage_(*project_) {
  project_->config();
  if (const std::vector<std::string>& mistakes = project_->pipeline().mistakes();
      !mistakes.empty()) {
    throw UsageError("{}", Join(mistakes, "\n"));
  }
}

std::vector<project::UnitTest> TestBench::Select(const std::vector<std::string>& names) {
  std::vector<project::UnitTest> tests = project::LoadUnitTests(*storage_, project_->config());
  const auto selects = [](const std::string& name, const project::UnitTest& test) {
    const std::string& file = test.place.file;
    return std::ranges::any_of(std::vector{test.name, test.model, file, file + "::" + test.name},
                               [&](const std::string& text) {
                                 return fnmatch(name.c_str(), text.c_str(), FNM_CASEFOLD) == 0;
                               });
  };
  for (const std::string& name : names) {
    if (std::ranges::none_of(tests, std::bind_front(selects, name))) {
      std::vector<std::string> known;
      std::ranges::transform(tests, std::back_inserter(known), &project::UnitTest::name);
      throw UsageError("no test goes by {}. {}", name, Suggest(name, known));
    }
  }
  std::erase_if(tests, [&](const project::UnitTest& test) {
    return !names.empty() && std::ranges::none_of(names, [&](const std::string& name) {
      return selects(name, test);
    });
  });
  return tests;
}

std::vector<std::string> TestBench::Run(const project::UnitTest& test) {
  std::vector<std::string> faults;
  try {
    Execution execution(*this, test);
    const auto expect = [&](const std::string& output, const project::TestRows& expected,
                            const TextRows& actual, bool is_ordered) {
      for (const std::string& line :
           CompareRows(execution.session(), expected, actual, is_ordered)) {
        faults.push_back(fmt::format("{}: {}", output, line));
      }
    };
    for (const auto& [name, expected] : test.ctes) {
      expect(name, expected, execution.Query(name), false);
    }
    if (test.query) {
      expect("query", *test.query, execution.Query(), execution.is_ordered());
    }
    if (test.table) {
      expect("table", *test.table, execution.Table(), false);
    }
  } catch (const engine::MissingTableError& error) {
    faults.push_back(fmt::format("the model reads {}, which the test's inputs lack",
                                 engine::DisplayName(error.name)));
  } catch (const Error& error) {
    faults.emplace_back(error.what());
  }
  return faults;
}

TextRows TestBench::Evaluate(const project::UnitTest& test) {
  Execution execution(*this, test);
  return test.table ? execution.Table() : execution.Query();
}

}  // namespace silt::run
