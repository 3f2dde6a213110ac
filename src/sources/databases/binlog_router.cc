#include "sources/databases/binlog_router.h"

#include "base/strings.h"
#include "sources/databases/binlog_compression.h"

namespace silt::sources::databases {
namespace {

using RowChange = BinlogRouter::RowsEvent::Change;

bool IsParent(const CascadingParent& parent, const std::vector<std::string>& table) {
  return EqualsIgnoreCase(parent.table[0], table[0]) &&
         (parent.table[1].empty() || EqualsIgnoreCase(parent.table[1], table[1]));
}

// Whether any of the updates changes one of these columns, or may.
bool ChangesAny(const BinlogTable& table, const std::vector<std::string>& names, ByteReader rows) {
  std::array<std::string, 2> lines;
  std::array<std::vector<std::string_view>, 2> fields;
  while (!rows.empty()) {
    for (size_t image = 0; image < 2; ++image) {
      lines.at(image).clear();
      table.ReadRow(rows, lines.at(image));
      SplitFields(lines.at(image), fields.at(image));
    }
    for (const std::string& name : names) {
      const Column* column = FindColumn(table.columns(), name);
      if (column == nullptr || fields[0][column - table.columns().data()] !=
                                   fields[1][column - table.columns().data()]) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

BinlogRouter::BinlogRouter(engine::Session& session, std::vector<FollowedTable> tables,
                           BinlogServer server, BinlogSegment& segment)
    : session_(session), server_(std::move(server)), segment_(segment) {
  segment_.shares.resize(tables.size());
  for (FollowedTable& table : tables) {
    routes_.push_back({std::move(table)});
  }
}

void BinlogRouter::Send(size_t route, BinlogNote note, std::string_view text) {
  std::shared_ptr<Spool>& notes = segment_.shares[route].notes;
  if (!std::exchange(routes_[route].has_begun, true)) {
    touched_.push_back(route);
    notes = notes ? notes : std::make_shared<Spool>(session_);
    if (segment_.files.empty() || segment_.files.back() != segment_.to.file) {
      segment_.files.push_back(segment_.to.file);
    }
    const BinlogBegin begin{segment_.id, segment_.files.size() - 1, segment_.gtids.size() - 1,
                            segment_.to.offset, gtid_number_};
    Send(route, BinlogNote::kBegin, {reinterpret_cast<const char*>(&begin), sizeof begin});
  }
  AddMessage(*notes, note_.assign(1, static_cast<char>(note)).append(text));
}

void BinlogRouter::EndTransaction() {
  constexpr size_t kMostMapped = 10'000;
  for (const size_t route : touched_) {
    routes_[route].has_begun = routes_[route].has_rows = false;
  }
  touched_.clear();
  gtid_number_ = 0;
  if (mapped_.size() > kMostMapped) {
    mapped_.clear();
  }
}

void BinlogRouter::SpoilAll(const std::string& cause) {
  for (size_t route = 0; route < routes_.size(); ++route) {
    Send(route, BinlogNote::kSpoil, cause);
  }
}

void BinlogRouter::TakeGtid(const std::string& source, int64_t number) {
  if (number < 1) {
    throw Error("a GTID in the binary log is malformed");
  }
  std::vector<BinlogSegment::GtidRun>& runs = segment_.gtids;
  if (runs.empty() || runs.back().last != number - 1 || runs.back().source != source) {
    runs.push_back({source, number});
  }
  gtid_number_ = runs.back().last = number;
}

void BinlogRouter::TakeTableMap(ByteReader body) {
  Mapped& mapped = mapped_[body.LittleEndian(6)];
  body.Take(2);
  if (mapped.event == body.rest()) {
    return;
  }
  mapped = {std::string(body.rest())};
  for (int part = 0; part < 2; ++part) {
    body.Take(1);
    mapped.name.emplace_back(body.Text());
  }
  mapped.columns_start = mapped.event.size() - body.rest().size();
  const auto is_same = [this](const std::string& a, const std::string& b) {
    return server_.ignores_case ? EqualsIgnoreCase(a, b) : a == b;
  };
  for (size_t route = 0; route < routes_.size(); ++route) {
    const FollowedTable& followed = routes_[route].followed;
    if (std::ranges::equal(followed.table, mapped.name, is_same)) {
      mapped.followers.push_back(route);
    }
    if (std::ranges::any_of(followed.parents,
                            [&](const auto& parent) { return IsParent(parent, mapped.name); })) {
      mapped.children.push_back(route);
    }
  }
}

const BinlogTable& BinlogRouter::TableOf(Mapped& mapped, size_t route) {
  if (!mapped.table) {
    BinlogTable table(ByteReader(std::string_view(mapped.event).substr(mapped.columns_start)),
                      server_.convert, server_.is_mariadb);
    mapped.is_described = !table.has_names();
    if (mapped.is_described && !descriptions_.contains(mapped.name)) {
      descriptions_.emplace(mapped.name, server_.describe(mapped.name));
    }
    if (mapped.is_described) {
      table.Describe(descriptions_[mapped.name]);
    }
    mapped.table = std::move(table);
  }
  if (mapped.is_described) {
    segment_.shares[route].last_described = segment_.to;
  }
  return *mapped.table;
}

bool BinlogRouter::Cascades(Mapped& mapped, size_t route, const RowsEvent& event) {
  std::vector<std::string> watched;
  for (const CascadingParent& parent : routes_[route].followed.parents) {
    if (IsParent(parent, mapped.name) && event.change == RowChange::kDelete && parent.on_delete) {
      return true;
    }
    if (IsParent(parent, mapped.name) && event.change == RowChange::kUpdate) {
      watched.insert(watched.end(), parent.on_update_of.begin(), parent.on_update_of.end());
    }
  }
  if (watched.empty()) {
    return false;
  }
  const BinlogTable& table = TableOf(mapped, route);
  return !event.is_whole || !table.has_names() ||
         ChangesAny(table, watched, ByteReader(event.rows));
}

void BinlogRouter::SendRows(Mapped& mapped, size_t route, const RowsEvent& event) {
  const BinlogTable& table = TableOf(mapped, route);
  if (!table.has_names()) {
    return Send(route, BinlogNote::kSpoil,
                "the log does not name its columns, and the catalog does not match or spell them");
  }
  if (!event.is_whole || event.column_count != table.field_count()) {
    return Send(route, BinlogNote::kSpoil,
                "a session logged only parts of its rows, against binlog_row_image = FULL");
  }
  std::vector<Columns>& layouts = segment_.shares[route].layouts;
  const auto [layout, is_new] = mapped.layouts.try_emplace(route, Layout{layouts.size()});
  if (is_new) {
    layouts.push_back(table.columns());
    layout->second.excluded = routes_[route].followed.exclusions.Among(table.columns());
  }
  Send(route, BinlogNote::kColumns, std::to_string(layout->second.index));
  routes_[route].has_rows = true;
  ByteReader rows(event.rows);
  const auto send = [&](BinlogNote note) {
    line_.clear();
    table.ReadRow(rows, line_);
    BlankFields(line_, layout->second.excluded);
    Send(route, note, line_);
  };
  while (!rows.empty()) {
    if (event.change == RowChange::kUpdate) {
      send(BinlogNote::kPreimage);
      send(BinlogNote::kPostimage);
    } else {
      send(event.change == RowChange::kInsert ? BinlogNote::kInsert : BinlogNote::kDelete);
    }
  }
}

// Rows that cannot be read stop only the models that need them.
void BinlogRouter::TakeRows(const RowsEvent& event) {
  const auto found = mapped_.find(event.table_id);
  if (found == mapped_.end() || !server_.describe ||
      (found->second.followers.empty() && found->second.children.empty())) {
    return;
  }
  const std::string inflated = event.is_compressed ? InflateEventPart(ByteReader(event.rows)) : "";
  RowsEvent plain = event;
  plain.rows = event.is_compressed ? inflated : event.rows;
  Mapped& mapped = found->second;
  const auto for_each = [this](const std::vector<size_t>& routes, const auto& send) {
    for (const size_t route : routes) {
      try {
        send(route);
      } catch (const TransientError&) {
        throw;
      } catch (const UnreadableColumn& error) {
        Send(route, BinlogNote::kSpoil, error.what());
      } catch (const Error& error) {
        Send(route, BinlogNote::kFail, error.what());
      }
    }
  };
  for_each(mapped.children, [&](size_t route) {
    if (Cascades(mapped, route, plain)) {
      Send(route, BinlogNote::kMiss,
           fmt::format("a change to {} may have cascaded", mapped.name[1]));
      routes_[route].has_rows = true;
    }
  });
  for_each(mapped.followers, [&](size_t route) { SendRows(mapped, route, plain); });
}

void BinlogRouter::TakeXaPrepare() {
  std::vector<size_t>& changed = prepared_[xa_id_];
  for (const size_t route : touched_) {
    if (routes_[route].has_rows) {
      Send(route, BinlogNote::kXaPrepare, xa_id_);
      changed.push_back(route);
    }
  }
}

// One that was prepared before the pass began may have changed any table.
void BinlogRouter::TakeXa(const BinlogStatement& statement) {
  const std::string id = statement.From(2);
  xa_id_ = statement.Is(1, "end") ? id : xa_id_;
  if (!statement.Is(1, "commit") && !statement.Is(1, "rollback")) {
    return;
  }
  const auto known = prepared_.extract(id);
  for (size_t route = 0; route < routes_.size(); ++route) {
    if (!known || std::ranges::count(known.mapped(), route) > 0) {
      Send(route, statement.Is(1, "commit") ? BinlogNote::kXaCommit : BinlogNote::kXaRollback, id);
    }
  }
}

void BinlogRouter::TakeStatement(const BinlogStatement& statement) {
  using Effect = BinlogStatement::Effect;
  if (statement.Is(0, "xa")) {
    return TakeXa(statement);
  }
  if (statement.Is(0, "begin") || statement.Is(0, "commit")) {
    return;
  }
  const auto may_cascade = [&](const CascadingParent& parent) {
    return statement.EffectOn(parent.table) != Effect::kNone;
  };
  const auto may_redefine = [&](const CascadingParent& parent) {
    return !parent.on_update_of.empty() && statement.MayRedefine(parent.table);
  };
  for (size_t route = 0; route < routes_.size(); ++route) {
    const FollowedTable& followed = routes_[route].followed;
    if (statement.MayRedefine(followed.table) ||
        std::ranges::any_of(followed.parents, may_redefine)) {
      segment_.shares[route].last_redefined = segment_.to;
    }
    const Effect effect = statement.EffectOn(followed.table);
    if (effect == Effect::kTruncates) {
      Send(route, BinlogNote::kTruncate);
    } else if (effect == Effect::kUnknown || std::ranges::any_of(followed.parents, may_cascade)) {
      Send(route, BinlogNote::kMiss,
           fmt::format("a statement ({}) may have changed rows", Excerpt(Upper(statement.verb()))));
    } else if (statement.Is(0, "rollback") && routes_[route].has_rows) {
      Send(route, BinlogNote::kSpoil, "the log has changes to it that were rolled back");
    }
  }
}

}  // namespace silt::sources::databases
