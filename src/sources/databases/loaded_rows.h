#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "table/progress.h"

namespace silt::sources::databases {

inline constexpr const char* kLeftOutColumn = "__silt_left_out";
inline constexpr const char* kMovedAtColumn = "__silt_moved_at";

// A source table's rows as a model has been told of them, in the columns that it reads. They are
// kept among the model's state files where its own table does not show them, as when it holds
// history. `changes` and `rows` below are SQL to follow FROM, for change rows and for plain ones.
class LoadedRows {
 public:
  // Rows without a key are counted.
  struct Layout {
    std::vector<std::string> key;
    schema::Schema columns;
  };

  LoadedRows(engine::Session& session, lake::TablePtr target, const table::Progress& progress);

  bool exists() const { return !layout_.columns.empty(); }
  const Layout& layout() const { return layout_; }
  bool Has(const std::string& column) const;
  // Why change rows of that layout cannot be applied to them, if they cannot.
  std::optional<std::string> WhyUnfit(const Layout& now) const;
  // Keeps only those of its columns that `now` has, and the `added` ones, which have been NULL.
  void Follow(const Layout& now, const std::vector<std::string>& added);

  struct Comparison {
    int64_t sequence = 0;
    bool gives_preimages = false;
    bool resends_all = false;          // Then no row counts as equal.
    std::vector<std::string> ignored;  // Columns in which rows may differ and still be equal.
  };
  // A query for the change rows that lead from these rows to `rows`.
  std::string ChangesTo(const std::string& rows, const Layout& now,
                        const Comparison& comparison) const;
  // The change rows with the values that the log left out. Nothing if one of those is not known.
  std::optional<engine::Relation> Complete(const std::string& changes,
                                           const std::set<std::string>& left_out) const;
  // A kind takes the removal of a row for that of its key. So where the last change of a value of
  // `key` is a removal, this gives the rows that still have that value, as change rows. `rows` are
  // all of them after the changes, if that is known.
  std::optional<engine::Relation> Survivors(const std::string& changes,
                                            const std::vector<std::string>& key,
                                            std::optional<int64_t> truncated_at, int64_t sequence,
                                            const std::optional<std::string>& rows) const;

  // Both give the rows as they are once `change` has been committed.
  LoadedRows With(table::Change& change, const std::optional<std::string>& changes,
                  std::optional<int64_t> truncated_at) const;
  LoadedRows ReplacedBy(table::Change& change, const std::string& rows, const Layout& now) const;
  // Leaves out the entries that later ones have replaced or deleted.
  void Compact(table::Change& change);
  void Save(table::Progress& progress) const;

 private:
  std::string Names() const;
  std::string Stored() const;
  std::string AsEntries(const std::string& changes, std::optional<int64_t> truncated_at) const;
  std::string Folded(const std::string& entries, bool are_all) const;
  std::string FoldedInOrder(const std::string& entries, bool are_all) const;
  schema::Schema EntryColumns() const;

  engine::Session* session_;
  lake::TablePtr target_;
  Layout layout_;
  std::vector<std::string> segments_;
  bool has_lost_columns_ = false;
};

}  // namespace silt::sources::databases
