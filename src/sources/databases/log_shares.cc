#include "sources/databases/log_shares.h"

#include <unordered_map>

#include "sources/databases/bytes.h"

namespace silt::sources::databases {
namespace {

uint32_t TableOidOf(std::string_view message) {
  return static_cast<uint32_t>(ByteReader(message.substr(1)).BigEndian(4));
}

// For each column that a relation message lists, whether it is excluded. It is empty if none is.
std::vector<bool> FindExcluded(std::string_view relation, const Exclusions& exclusions) {
  ByteReader reader(relation.substr(5));
  reader.Text();
  reader.Text();
  reader.Byte();
  std::vector<bool> excluded(reader.BigEndian(2));
  for (auto&& is_excluded : excluded) {
    reader.Byte();
    is_excluded = exclusions.Has(reader.Text());
    reader.Take(8);
  }
  return std::ranges::count(excluded, true) > 0 ? excluded : std::vector<bool>();
}

// The message of a row's change, with NULL for the excluded values.
std::string WithoutExcluded(std::string_view change, const std::vector<bool>& excluded) {
  ByteReader reader(change);
  std::string kept(reader.Take(5));
  while (!reader.empty()) {
    const std::string_view head = reader.Take(3);
    kept += head;
    for (size_t i = 0, count = ByteReader(head.substr(1)).BigEndian(2); i < count; ++i) {
      const std::string_view start = reader.rest();
      if (reader.Byte() == 't') {
        reader.Take(reader.BigEndian(4));
      }
      kept += excluded.at(i) ? "n" : start.substr(0, start.size() - reader.rest().size());
    }
  }
  return kept;
}

class ShareRouter {
 public:
  ShareRouter(engine::Session& session, const std::vector<LogShare*>& shares) {
    for (LogShare* share : shares) {
      share->spools.push_back(std::make_shared<Spool>(session));
      routes_[share->table_oid].push_back({share});
    }
  }

  bool is_in_transaction() const { return !begin_.empty(); }

  void Take(std::string_view message) {
    const char type = message.at(0);
    if (type == 'B') {
      begin_ = message;
    } else if (type == 'R') {
      relations_.emplace_back(message);
    } else if (type == 'I' || type == 'U' || type == 'D') {
      TakeChange(message);
    } else if (type == 'T') {
      TakeTruncation(message);
    } else if (type == 'C') {
      Commit(message);
    } else if (type != 'O' && type != 'Y') {
      // The decoders are to refuse it.
      for (Route& route : std::views::values(routes_) | std::views::join) {
        Send(route, message.substr(0, 1));
      }
    }
  }

 private:
  struct Route {
    LogShare* share = nullptr;
    std::vector<bool> excluded;
    bool is_in_transaction = false;
  };

  std::span<Route> RoutesOf(uint32_t oid) {
    const auto found = routes_.find(oid);
    return found != routes_.end() ? found->second : std::span<Route>();
  }

  static void Write(const Route& route, std::string_view message) {
    AddMessage(*route.share->spools.back(), message);
  }

  void Send(Route& route, std::string_view message) {
    if (!std::exchange(route.is_in_transaction, true)) {
      touched_.push_back(&route);
      Write(route, begin_);
    }
    Write(route, message);
  }

  // The server describes a table before its first change, and then the partition that this is in.
  // `changed_oid` is that table, if the message that follows them names just one.
  void SendRelations(std::optional<uint32_t> changed_oid) {
    for (const std::string& relation : std::exchange(relations_, {})) {
      const uint32_t oid = TableOidOf(relation);
      for (Route& route : RoutesOf(changed_oid.value_or(oid))) {
        Send(route, relation);
      }
      for (Route& route : RoutesOf(oid)) {
        route.excluded = FindExcluded(relation, route.share->member->exclusions);
        route.share->is_whole = route.share->is_whole && changed_oid.value_or(oid) == oid;
      }
    }
  }

  void TakeChange(std::string_view message) {
    const uint32_t oid = TableOidOf(message);
    SendRelations(oid);
    for (Route& route : RoutesOf(oid)) {
      route.excluded.empty() ? Send(route, message)
                             : Send(route, WithoutExcluded(message, route.excluded));
    }
  }

  void TakeTruncation(std::string_view message) {
    SendRelations(std::nullopt);
    for (ByteReader oids(message.substr(6)); !oids.empty();) {
      for (Route& route : RoutesOf(static_cast<uint32_t>(oids.BigEndian(4)))) {
        Send(route, message);
      }
    }
  }

  void Commit(std::string_view message) {
    SendRelations(std::nullopt);
    for (Route* route : touched_) {
      Write(*route, message);
      route->is_in_transaction = false;
    }
    touched_.clear();
    begin_.clear();
  }

  std::unordered_map<uint32_t, std::vector<Route>> routes_;  // By the table's oid.
  std::string begin_;                                        // Of the transaction under way.
  std::vector<Route*> touched_;                              // By that transaction.
  std::vector<std::string> relations_;                       // Those that are not sent yet.
};

}  // namespace

void ExtendShares(engine::Session& session, ReplicationStream& stream, uint64_t end,
                  const std::vector<LogShare*>& shares) {
  ShareRouter router(session, shares);
  for (uint64_t reached = 0; router.is_in_transaction() || reached < end;) {
    if (session.is_cancelled()) {
      throw Error("silt was told to stop");
    }
    const auto message = stream.Receive();
    if (!message) {
      reached = router.is_in_transaction() ? reached : stream.sent_until();
      continue;
    }
    if (CommitPositionOf(*message) >= end) {
      break;
    }
    router.Take(*message);
    if (message->starts_with('C')) {
      reached = ByteReader(message->substr(10)).BigEndian(8);
    }
  }
  for (LogShare* share : shares) {
    share->to = end;
  }
}

}  // namespace silt::sources::databases
