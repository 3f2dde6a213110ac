#include "sources/databases/mysql_reading.h"

#include "base/strings.h"
#include "sources/databases/binlog_events.h"
#include "sources/databases/mysql_charsets.h"

namespace silt::sources::databases {
namespace {

// A server that shuts down ends the stream early.
std::string_view NextEventOf(Mysql& stream) {
  const auto event = stream.NextEvent();
  if (!event) {
    throw TransientError("{} ended the binary log too soon", stream.name());
  }
  return *event;
}

std::shared_ptr<const BinlogSegment> ReadSegment(const MysqlReading::Caller& caller,
                                                 const std::vector<FollowedTable>& tables,
                                                 BinlogSegment empty, const BinlogPlace& to,
                                                 bool reads_rows) {
  MysqlCharsets charsets(caller.server);
  BinlogServer server{caller.variables.ignores_case(), caller.variables.is_mariadb(),
                      std::bind_front(&MysqlCharsets::ToUtf8, &charsets)};
  if (reads_rows) {
    server.describe = std::bind_front(DescribeColumns, std::ref(caller.server));
  }
  const auto segment = std::make_shared<BinlogSegment>(std::move(empty));
  segment->to = segment->from;
  BinlogRouter router(caller.request.session, tables, server, *segment);
  BinlogDecoder decoder(router);
  Mysql stream(caller.request.address);
  stream.RequestLog(segment->from.file, segment->from.offset);
  while (segment->to < to) {
    if (caller.request.session.is_cancelled()) {
      throw Error("silt was told to stop");
    }
    decoder.Decode(NextEventOf(stream));
  }
  return segment;
}

}  // namespace

// The GTIDs come first, so that none lies beyond the place.
BinlogEnd BinlogEnd::Read(Mysql& server, const MysqlVariables& variables) {
  BinlogEnd end;
  if (variables.Of("gtid_mode") == "ON") {
    end.gtids.emplace(*server.Query("SELECT @@global.gtid_executed")[0][0]);
  }
  const engine::Row row = server.QueryEither("SHOW BINARY LOG STATUS", "SHOW MASTER STATUS").at(0);
  end.place = {*row[0], std::stoull(*row[1])};
  end.only_databases = row.at(2).value_or("");
  end.ignored_databases = row.at(3).value_or("");
  return end;
}

BinlogEnd MysqlReading::AgreeOnEnd(const Caller& caller, const BinlogEnd& own, bool is_snapshot) {
  const std::scoped_lock lock(end_mutex_);
  const bool is_first = server_ != caller.variables.identity();
  if (is_first) {
    server_ = caller.variables.identity();
    file_times_.clear();
  }
  if (is_first || (is_snapshot && own.place > end_.place)) {
    end_ = own;
    caller.request.shared->SetEnd(caller.variables.PlaceText(end_.place.file, end_.place.offset));
  }
  return end_;
}

// The server sends the event that begins a file before those from any place in it.
uint64_t MysqlReading::FileTime(const Caller& caller, const BinlogPlace& place) {
  const std::string& file = place.file;
  const std::scoped_lock lock(end_mutex_);
  if (!file_times_.contains(file)) {
    Mysql stream(caller.request.address);
    stream.RequestLog(file, place.offset);
    std::optional<uint64_t> time;
    while (!time) {
      time = FileTimeOf(NextEventOf(stream));
    }
    file_times_[file] = *time;
  }
  return file_times_[file];
}

MysqlReading::Stretch MysqlReading::StretchFor(const Caller& caller,
                                               const std::vector<LogMember>& members) {
  const std::string database = caller.server.Query("SELECT DATABASE()")[0][0].value_or("");
  ForeignKeys keys(caller.server);
  Stretch stretch;
  for (const LogMember& member : members) {
    FollowedTable& followed = stretch.tables.emplace_back(
        FollowedTable{{member.table.size() > 1 ? member.table[0] : database, member.table.back()},
                      member.exclusions});
    if (caller.variables.Of("innodb_native_foreign_keys") != "OFF") {
      followed.parents = keys.ParentsOf(followed.table);
    }
  }
  stretch.redefined_later.resize(members.size());
  return stretch;
}

// Where the log does not name the columns of its rows, they are read by the table's definition of
// today. That is right unless it has changed since, so the log is searched for that up to today.
void MysqlReading::Cover(const Caller& caller, const BinlogPlace& from, const BinlogPlace& to,
                         Stretch& stretch) {
  BinlogSegments segments = stretch.segments;
  bool has_described = false;
  const auto read = [&](const BinlogPlace& start, const BinlogPlace& end) {
    auto segment = ReadSegment(caller, stretch.tables, {segments.size(), start}, end, true);
    has_described |= std::ranges::any_of(
        segment->shares, [](const BinlogShare& share) { return share.last_described.has_value(); });
    return segment;
  };
  if (segments.empty() || from < segments[0]->from) {
    auto earlier = read(from, segments.empty() ? to : segments[0]->from);
    segments.insert(segments.begin(), std::move(earlier));
  }
  if (segments.back()->to < to) {
    segments.push_back(read(segments.back()->to, to));
  }
  const BinlogPlace& covered = segments.back()->to;
  if (const BinlogPlace today =
          has_described ? BinlogEnd::Read(caller.server, caller.variables).place : covered;
      today > covered) {
    const auto rest = ReadSegment(caller, stretch.tables, {0, covered}, today, false);
    for (size_t i = 0; i < rest->shares.size(); ++i) {
      stretch.redefined_later[i] =
          std::max(stretch.redefined_later[i], rest->shares[i].last_redefined);
    }
  }
  stretch.segments = std::move(segments);
}

std::optional<BinlogReplay> MysqlReading::Replay(const Caller& caller, const BinlogPlace& from,
                                                 const BinlogPlace& to,
                                                 std::optional<GtidSet> applied,
                                                 std::optional<Gap>& gap) {
  const std::vector<LogMember>& members = caller.request.shared->members();
  const std::scoped_lock lock(stretch_mutex_);
  if (stretch_server_ != caller.variables.identity()) {
    stretch_ = StretchFor(caller, members);
    stretch_server_ = caller.variables.identity();
  }
  size_t share =
      std::ranges::find(members, caller.request.member.model, &LogMember::model) - members.begin();
  // A model that spells its table otherwise than the server does reads alone.
  std::optional<Stretch> own;
  if (stretch_.tables.at(share).table != caller.table) {
    own = StretchFor(caller, {{.table = caller.table, .exclusions = members[share].exclusions}});
    share = 0;
  }
  Stretch& stretch = own ? *own : stretch_;
  Cover(caller, from, to, stretch);
  std::optional<BinlogPlace> described;
  std::optional<BinlogPlace> redefined = stretch.redefined_later[share];
  for (const auto& segment : stretch.segments) {
    described = std::max(described, segment->shares[share].last_described);
    redefined = std::max(redefined, segment->shares[share].last_redefined);
  }
  if (described >= from && redefined >= from) {
    AddGap(gap, Gap{"its columns have changed, and the log does not name them", true});
    return std::nullopt;
  }
  return BinlogReplay(stretch.segments, share, from, std::move(applied));
}

}  // namespace silt::sources::databases
