#pragma once

#include "sources/databases/change_log.h"
#include "sources/databases/loaded_rows.h"
#include "sources/databases/options.h"

namespace silt::sources::databases {

// Which columns of a followed table a model gets, and in which types.
class CdcColumns {
 public:
  // `where` must outlive it.
  CdcColumns(engine::Session& session, const SourceTable& where, bool is_replica)
      : session_(session), where_(where), is_replica_(is_replica) {}

  // Takes the table as the log describes it now. `loaded_key` has identified its rows so far. With
  // `reads_key`, the key is read whether or not the model uses it.
  void Update(const ChangeLog& log, const std::vector<std::string>& loaded_key, bool reads_key);

  const Origin& origin() const { return origin_; }
  // Of the columns that are read.
  const LoadedRows::Layout& layout() const { return layout_; }
  // What the rows of a replica depend on, beside the table's shape.
  Json Basis(const std::string& definition) const;

  // Spoils the changes if their columns are not today's, but for those that have been `added`.
  // They may have been changed and changed back.
  void Check(ChangeBuffer& changes, const std::vector<std::string>& added) const;
  engine::Relation OfferRows(std::shared_ptr<Spool> lines) const;
  engine::Relation OfferChanges(const ChangeBuffer::Segment& segment, bool with_left_out) const;

 private:
  Columns Fitted(Columns columns) const;

  engine::Session& session_;
  const SourceTable& where_;
  bool is_replica_;
  Origin origin_;
  LoadedRows::Layout layout_;
  std::vector<std::string> also_read_;
};

}  // namespace silt::sources::databases
