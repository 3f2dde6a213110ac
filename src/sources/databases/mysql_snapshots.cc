#include "sources/databases/mysql_snapshots.h"

#include "base/strings.h"
#include "sources/databases/long_wait.h"
#include "sources/databases/mysql_reading.h"

namespace silt::sources::databases {

void MysqlSnapshots::NoteGap(const std::string& model, const std::string& table) {
  const std::scoped_lock lock(mutex_);
  tables_with_gaps_[model] = table;
}

BinlogEnd MysqlSnapshots::Begin(const Request& request, Mysql& server,
                                const std::function<void()>& begin,
                                const std::function<BinlogEnd()>& present_end) {
  std::unique_lock catching_up(catching_up_);
  if (auto own = waiting_.extract(request.model);
      own && waiting_end_->place >= present_end().place) {
    server = std::move(own.mapped());
    return *waiting_end_;
  }
  std::set<std::string> tables = {request.table};
  std::map<std::string, Mysql> others;
  Mysql locker(request.address);
  if (request.is_catching_up) {
    waiting_.clear();
    const std::scoped_lock lock(mutex_);
    for (const auto& [model, table] : tables_with_gaps_) {
      if (model != request.model) {
        tables.insert(table);
        others.emplace(model, request.address);
      }
    }
  } else {
    catching_up.unlock();
  }
  const std::shared_ptr<void> waiting = WarnOfLongWait(
      fmt::format("{}: its snapshot is waiting for the transactions that are writing to {} to end.",
                  request.model, request.table));
  // The lock holds up the application's writes, so the server ends this session if silt hangs or is
  // cut off. Reading the log's end through it then fails, so no snapshot counts on a lost lock.
  locker.Query("SET wait_timeout = 20");
  locker.Query(fmt::format("LOCK TABLES {} READ", Join({tables.begin(), tables.end()}, " READ, ")));
  begin();
  for (Mysql& other : std::views::values(others)) {
    other.BeginSnapshot();
    locker.Query("DO 0");  // It keeps the session alive, however many tables there are.
  }
  BinlogEnd end = BinlogEnd::Read(locker, request.variables);
  if (request.is_catching_up) {
    waiting_ = std::move(others);
    waiting_end_ = std::make_shared<BinlogEnd>(end);
  }
  return end;
}

}  // namespace silt::sources::databases
