#include "monitor/alerts.h"

#include <thread>

#include "base/hash.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "monitor/delivery.h"
#include "storage/path.h"

namespace silt::monitor {
namespace {

constexpr const char* kWholeProject = "";

// It stays the same when the target's limits are edited.
std::string KeyOf(const project::AlertTarget& target, const Json& taken) {
  std::string text = target.webhook.raw;
  for (const project::Setting& word : target.command) {
    text += word.raw + '\n';
  }
  std::string key = HashBytes(text + ToText(target.selectors)).Hex();
  while (taken.contains(key)) {
    key += '+';
  }
  return key;
}

// What is kept for one target: the states that it has been told of, and its outbox.
class Ledger {
 public:
  Ledger(const project::AlertTarget& target, Json& kept, int64_t now_micros)
      : target_(target), kept_(kept), now_micros_(now_micros) {}

  // `trouble` is the message if the condition holds.
  void Set(const std::string& model, const char* condition,
           const std::optional<std::string>& trouble, std::string_view recovery) {
    const std::string key = ActiveKey(model, condition);
    if (!target_.conditions.contains(condition) ||
        trouble.has_value() == kept_["active"].contains(key)) {
      return;
    }
    if (trouble) {
      kept_["active"][key] = now_micros_;
    } else {
      kept_["active"].erase(key);
    }
    Queue(model, condition, trouble ? "firing" : "resolved",
          trouble.value_or(std::string(recovery)));
  }

  // Ends the states of all other models, which were renamed or removed.
  void KeepOnly(const std::set<std::string>& models) {
    const Json active = kept_["active"];
    for (const auto& [key, since] : active.items()) {
      const size_t space = key.find(' ');
      if (const std::string model = key.substr(space + 1);
          !model.empty() && !models.contains(model)) {
        Set(model, key.substr(0, space).c_str(), std::nullopt, "is no longer watched");
      }
    }
  }

  void Judge(const ModelStatus& status) {
    const std::string& model = status.model;
    const auto when = [](bool holds, std::string message) {
      return holds ? std::optional(std::move(message)) : std::nullopt;
    };
    Set(model, "failure",
        when(status.failure.has_value(), "has failed: " + status.failure.value_or("")),
        "runs again");
    const std::string blocked = "is blocked: " + status.blocked_reason.value_or("");
    // An input that awaits its first rows, or that another run holds, is no cause for alarm.
    Set(model, "blocked",
        when(std::ranges::count(std::views::values(status.blocked_by), Obstacle::kFailed) > 0,
             blocked),
        "is no longer blocked");
    JudgeSource(status);
    std::string silence = status.fed_micros
                              ? "no new rows since " + ShowTime(*status.fed_micros) + " UTC"
                              : "no rows so far";
    if (status.blocked_reason) {
      silence += ". It " + blocked;
    }
    // One that has yet to run for the first time is not worth a message.
    Set(model, "stale", when(status.is_stale && status.last, "is stale: " + silence),
        "is fresh again");
    if (!target_.zero_rows_ms || status.step->is_view() || !status.last) {
      return;
    }
    Json& first_seen = kept_["first_seen"];
    if (!status.fed_micros && !first_seen.contains(model)) {
      first_seen[model] = now_micros_;
    }
    const int64_t since = status.fed_micros.value_or(first_seen.value(model, now_micros_));
    Set(model, "zero_rows",
        when((now_micros_ - since) / 1000 > *target_.zero_rows_ms, "has loaded " + silence),
        "loads rows again");
  }

  void Judge(const run::ModelResult& result) {
    if (!result.schema_change.empty() && target_.conditions.contains("schema_change")) {
      Queue(result.model, "schema_change", "firing",
            "has a new schema: the run " + result.schema_change);
    }
    const int64_t rejected = result.source.rejected;
    const int64_t all = std::max(result.source.read + result.unreadable,
                                 rejected + result.rows.written() + result.rows.passed_over);
    // A run without rows says nothing either way.
    if (target_.rejected_share && all > 0) {
      const bool is_above =
          static_cast<double>(rejected) > *target_.rejected_share * static_cast<double>(all);
      const std::string count =
          fmt::format("has rejected {} of {}", FormatCount(rejected), Counted(all, "row"));
      Set(result.model, "rejected_rows", is_above ? std::optional(count) : std::nullopt,
          "is back to normal: it " + count);
    }
  }

 private:
  void JudgeSource(const ModelStatus& status) {
    constexpr const char* kCondition = "unreachable";
    if (const auto fault = status.source_error(); fault && status.version) {
      Set(status.model, kCondition, "cannot reach its input: " + *fault, "");
      return;
    }
    // If the source was not asked, only a later run that went well shows that it is back.
    const int64_t since_micros =
        kept_["active"].value(ActiveKey(status.model, kCondition), int64_t{0});
    const bool has_run_since = status.last && status.last->status != run::Status::kSkipped &&
                               !status.failure && status.last->started_micros >= since_micros;
    if (status.backlog || has_run_since) {
      Set(status.model, kCondition, std::nullopt, "reaches its input again");
    }
  }

  static std::string ActiveKey(const std::string& model, const char* condition) {
    return fmt::format("{} {}", condition, model);
  }

  void Queue(const std::string& model, const char* condition, const char* state,
             std::string_view message) {
    constexpr size_t kMostQueued = 1000;
    constexpr size_t kMostCharacters = 1000;
    const std::string_view shown = Utf8Prefix(message, kMostCharacters);
    Json& outbox = kept_["outbox"];
    outbox.push_back({{"model", TextOrNull(model)},
                      {"condition", condition},
                      {"state", state},
                      {"time", FormatIsoTime(now_micros_) + "Z"},
                      {"message", fmt::format("{} {}{}", model.empty() ? "the project" : model,
                                              shown, shown.size() < message.size() ? "..." : "")}});
    if (outbox.size() > kMostQueued) {
      outbox.erase(0);
    }
  }

  const project::AlertTarget& target_;
  Json& kept_;
  int64_t now_micros_;
};

Json KeptFor(const Json& stored, const std::string& key) {
  Json kept = {
      {"active", Json::object()}, {"first_seen", Json::object()}, {"outbox", Json::array()}};
  const Json found = stored.is_object() ? stored.value(key, Json()) : Json();
  for (const auto& [name, value] : kept.items()) {
    if (found.contains(name) && found[name].type() == value.type()) {
      value = found[name];
    }
  }
  return kept;
}

// Runs side by side take turns, so that each alert goes out once.
std::unique_ptr<storage::Lock> AwaitTurn(storage::Storage& storage, const std::string& path) {
  using namespace std::chrono_literals;
  const auto end = std::chrono::steady_clock::now() + 30s;
  auto lock = storage.TryLock(path);
  while (!lock && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(100ms);
    lock = storage.TryLock(path);
  }
  return lock;
}

}  // namespace

void Alerts::Flush(const project::AlertTarget& target, Json& outbox) {
  const auto now = std::chrono::steady_clock::now();
  if (outbox.empty() || now < rests_[target.line]) {
    return;
  }
  try {
    Deliver(workspace_.config(), target, outbox);
    outbox.clear();
  } catch (const std::exception& error) {
    rests_[target.line] = now + std::chrono::minutes(1);
    Warn(fmt::format("{}:{}: {} could not be sent, and will be tried again: {}",
                     project::kConfigName, target.line, Counted(std::ssize(outbox), "alert"),
                     error.what()));
  }
}

void Alerts::Update(const std::function<void(const project::AlertTarget&, Json& kept)>& judge,
                    bool sends) {
  const std::vector<project::AlertTarget>& targets = workspace_.config().alerts;
  storage::Storage& storage = workspace_.session().storage();
  const std::string path =
      storage::JoinPath(workspace_.session().warehouse().root(), "_silt/alerts");
  // Returns whether there is something to store or to send.
  const auto pass = [&](bool acts) {
    const Json stored =
        Json::parse(storage.ReadIfPresent(path + ".json").value_or(""), nullptr, false);
    Json next = Json::object();
    bool has_work = false;
    for (const project::AlertTarget& target : targets) {
      const std::string key = KeyOf(target, next);
      Json& kept = next[key] = KeptFor(stored, key);
      judge(target, kept);
      has_work = has_work || (sends && !kept["outbox"].empty()) || kept != KeptFor(stored, key);
      if (acts && sends) {
        Flush(target, kept["outbox"]);
      }
    }
    if (acts && (!stored.is_object() || next != stored)) {
      storage.Replace(path + ".json", ToText(next));
    }
    return has_work;
  };
  if (!targets.empty() && pass(false)) {
    const auto turn = AwaitTurn(storage, path + ".lock");
    pass(true);
  }
}

std::set<std::string> Alerts::Watched(const project::AlertTarget& target) {
  std::set<std::string> names;
  for (const size_t index : workspace_.CheckedGraph().Select(target.selectors)) {
    names.insert(workspace_.pipeline().steps()[index].model.DisplayName());
  }
  return names;
}

void Alerts::Note(const run::ModelResult& result) {
  const auto judge = [&](const project::AlertTarget& target, Json& kept) {
    if (target.selectors.empty() || Watched(target).contains(result.model)) {
      Ledger(target, kept, workspace_.NowMicros()).Judge(result);
    }
  };
  if (result.has_committed() || result.source.rejected > 0) {
    Update(judge, false);
  }
}

void Alerts::Review(const std::vector<ModelStatus>& models) {
  Update([&](const project::AlertTarget& target, Json& kept) {
    const std::set<std::string> watched = Watched(target);
    Ledger ledger(target, kept, workspace_.NowMicros());
    ledger.Set(kWholeProject, "failure", std::nullopt, "can be run again");
    ledger.KeepOnly(watched);
    for (const ModelStatus& status : models) {
      if (watched.contains(status.model)) {
        ledger.Judge(status);
      }
    }
  });
}

void Alerts::ReportMistake(std::string_view message) {
  Update([&](const project::AlertTarget& target, Json& kept) {
    Ledger(target, kept, workspace_.NowMicros())
        .Set(kWholeProject, "failure", fmt::format("cannot be run: {}", message), "");
  });
}

void Alerts::EraseErrors(const std::set<std::string>& models) {
  const auto erase = [&](const project::AlertTarget& /*target*/, Json& kept) {
    for (Json& alert : kept["outbox"]) {
      const std::string model = Member<std::string>(alert, "model").value_or("");
      if (models.contains(model) && alert["condition"] == "failure" && alert["state"] == "firing") {
        alert["message"] = fmt::format("{} has failed: {}", model, run::kErasedError);
      }
    }
  };
  Update(erase, false);
}

}  // namespace silt::monitor
