#include "run/upkeep/record_rewrite.h"

#include "run/executing/after_commit.h"

namespace silt::run {

RecordRewrite::RecordRewrite(Workspace& workspace, const engine::TableName& model)
    : workspace_(workspace),
      step_(workspace.pipeline().Find(model)),
      change_(workspace.session(), workspace.session().warehouse().TableNamed(model)),
      progress_(table::ReadProgress(change_.table(), change_.base()->version()).value()) {
  // New seals must not vouch for rows from a damaged segment.
  table::CheckSeals(change_.table(), progress_);
}

lake::SnapshotPtr RecordRewrite::Commit(const char* operation_name, const Committer& commit) {
  lake::Operation operation{operation_name};
  // A write that comes after this look must not pass for the model's own.
  workspace_.session().warehouse().RecordRead(*change_.table(), lake::AnyFile);
  if (table::WasChangedByOthers(change_.table())) {
    operation.parameters[table::kChangedByOthersParameter] = "true";
  }
  const auto carry_statements_over =
      step_ != nullptr ? CarryStatementsOver(workspace_, *step_, progress_.id) : nullptr;
  table::WriteProgress(change_, progress_, progress_.batch());
  lake::SnapshotPtr committed = commit(change_, std::move(operation));
  if (carry_statements_over) {
    carry_statements_over(*committed);
  }
  return committed;
}

}  // namespace silt::run
