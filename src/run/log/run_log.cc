#include "run/log/run_log.h"

#include <algorithm>

#include "base/clock.h"
#include "base/ids.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/units.h"
#include "run/log/progress_summary.h"
#include "storage/path.h"

namespace silt::run {
namespace {

// From the newest rows to the oldest.
constexpr std::string_view kRunEnding = ".run.jsonl";
constexpr std::string_view kMergedEnding = ".merged.jsonl";
constexpr std::string_view kDaysEnding = ".days.jsonl";

constexpr size_t kRunFilesKept = 100;
constexpr int64_t kMostMergedBytes = 8 * kMebibyte;
constexpr int64_t kDaysKept = 400;

// The files of rows, from the last written to the first.
std::vector<std::string> NewestFirst(storage::Storage& storage, const std::string& folder) {
  std::set<std::tuple<bool, bool, int64_t, std::string>, std::greater<>> files;
  const auto wants = [](std::string_view name, bool is_folder) {
    return !is_folder && name.ends_with(".jsonl");
  };
  const auto visit = [&](std::string_view name, const storage::FileInfo& info) {
    files.emplace(name.ends_with(kRunEnding), name.ends_with(kMergedEnding), info.modified_ns,
                  name);
  };
  storage.Walk(folder, {.wants = wants, .visit = visit});
  const auto names = std::views::elements<3>(files);
  return {names.begin(), names.end()};
}

// One row for each model, day and status. The days before those kept count as one.
std::vector<ModelResult> SumByDay(const std::vector<const ModelResult*>& rows) {
  const auto day_of = [](const ModelResult* row) {
    return FloorDivide(row->started_micros, kMicrosPerDay);
  };
  const int64_t last_day = rows.empty() ? 0 : day_of(rows.back());
  std::map<std::tuple<std::string, int64_t, Status>, ModelResult> groups;
  for (const ModelResult* row : rows) {
    groups
        .try_emplace({row->model, std::max(day_of(row), last_day - kDaysKept), row->status},
                     ModelResult{.runs = 0})
        .first->second.Absorb(*row);
  }
  std::vector<ModelResult> sums;
  std::ranges::move(std::views::values(groups), std::back_inserter(sums));
  return sums;
}

std::vector<const ModelResult*> PointersTo(const std::vector<ModelResult>& rows) {
  std::vector<const ModelResult*> pointers;
  std::ranges::transform(rows, std::back_inserter(pointers), [](const auto& row) { return &row; });
  return pointers;
}

}  // namespace

struct RunLog::File {
  std::string name;
  int64_t size_bytes = 0;
  std::vector<std::string> supplants;  // The files whose rows it holds.
  std::vector<ModelResult> rows;
  // The last rows are those of models that were at work. They say what to make of the run should
  // it never end, and name the holder of its lock.
  size_t unfinished_count = 0;
  std::string holder;
  bool is_under_way = false;

  bool IsUnderWay(const ModelResult& row) const {
    return is_under_way && std::cmp_less(&rows.back() - &row, unfinished_count);
  }

  // A power failure may leave a line torn.
  void Take(const std::string& line) {
    try {
      const Json row = Json::parse(line);
      if (row.contains("supplants")) {
        supplants = row["supplants"];
      } else {
        rows.push_back(ModelResult::FromJson(row));
        holder = row.value("holder", "");
        unfinished_count = holder.empty() ? 0 : unfinished_count + 1;
      }
    } catch (const Json::exception&) {
      return;
    }
  }
};

RunLog::RunLog(storage::Storage& storage, const std::string& warehouse)
    : storage_(storage), folder_(storage::JoinPath(warehouse, "_silt/runs")) {}

std::string RunLog::PathOf(std::string_view name) const {
  return storage::JoinPath(folder_, name);
}

// Ids sort by the real time at which their runs began.
std::string RunLog::NewRunId() {
  std::string time = FormatIsoTime(NowMicros());
  std::erase_if(time, [](char c) { return c == '-' || c == ':' || c == '.'; });
  return fmt::format("{}-{:06x}", time, RandomBits() >> 40U);
}

std::shared_ptr<void> RunLog::Hold(const std::string& holder) const {
  const std::string path = PathOf(holder + ".lock");
  const std::shared_ptr<storage::Lock> lock = storage_.TryLock(path);
  return {nullptr, [lock, path, &storage = storage_](void* /*nothing*/) {
            try {
              // A lease removes itself.
              if (!storage::IsUrl(path)) {
                storage.Remove(path);
              }
            } catch (const Error&) {
              return;  // It is released all the same.
            }
          }};
}

void RunLog::Save(const std::string& run_id, std::string_view lines) const {
  const std::string path = PathOf(run_id + std::string(kRunEnding));
  lines.empty() ? storage_.Remove(path) : storage_.Replace(path, lines);
}

// Null if it is gone.
std::shared_ptr<const RunLog::File> RunLog::Load(const std::string& name) const {
  for (auto text = storage_.ReadIfPresent(PathOf(name)); text;) {
    auto file = std::make_shared<File>(name, std::ssize(*text));
    for (const std::string& line : Split(Trim(*text), '\n')) {
      file->Take(line);
    }
    file->is_under_way = !file->holder.empty() && storage_.IsLocked(PathOf(file->holder + ".lock"));
    if (file->holder.empty() || file->is_under_way) {
      return file;
    }
    // The run may have ended well just now.
    if (const auto before = std::exchange(text, storage_.ReadIfPresent(PathOf(name)));
        before == text) {
      return file;
    }
  }
  return nullptr;
}

RunLog::Files RunLog::LoadNewestFirst(const std::function<bool(const File&)>& is_enough) {
  constexpr int kTries = 3;
  const std::scoped_lock lock(mutex_);
  Files files;
  for (int tries = 0, lost = 1; lost > 0 && tries < kTries; ++tries) {
    const std::vector<std::string> names = NewestFirst(storage_, folder_);
    const std::set<std::string_view> listed(names.begin(), names.end());
    std::erase_if(settled_, [&](const auto& entry) { return !listed.contains(entry.first); });
    files.clear();
    lost = 0;
    // A file that is lost has been merged into one that was not listed.
    for (size_t done = 0, count = 2; done < names.size(); done += count, count *= 2) {
      Files some(std::min(count, names.size() - done));
      ForEachAtOnce(some.size(), [&](size_t i) {
        const auto known = settled_.find(names[done + i]);
        some[i] = known != settled_.end() ? known->second : Load(names[done + i]);
      });
      lost += static_cast<int>(std::erase(some, nullptr));
      for (const auto& file : some) {
        files.push_back(file);
        if (file->holder.empty()) {
          settled_[file->name] = file;
        }
      }
      if (std::ranges::any_of(some, [&](const auto& file) { return is_enough(*file); })) {
        break;
      }
    }
  }
  return files;
}

LoggedRuns RunLog::RowsOf(const Files& files) {
  // A crash may come between writing a file and removing those that it supplants.
  std::set<std::string_view> supplanted;
  for (const auto& file : files) {
    supplanted.insert(file->supplants.begin(), file->supplants.end());
  }
  LoggedRuns runs;
  for (const auto& file : files) {
    if (supplanted.contains(file->name)) {
      continue;
    }
    runs.holders.push_back(file);
    for (const ModelResult& row : file->rows) {
      (file->IsUnderWay(row) ? runs.under_way : runs.ended).push_back(&row);
    }
  }
  std::ranges::stable_sort(runs.ended, {}, [](const ModelResult* row) {
    return std::tie(row->logged_micros, row->run_id);
  });
  return runs;
}

LoggedRuns RunLog::Read() {
  return RowsOf(LoadNewestFirst([](const File& /*file*/) { return false; }));
}

LoggedRuns RunLog::ReadNewest(std::set<std::string> models) {
  std::map<std::string, int64_t> newest;
  return RowsOf(LoadNewestFirst([&](const File& file) {
    int64_t file_end = 0;
    for (const ModelResult& row : file.rows) {
      file_end = std::max(file_end, row.logged_micros);
      if (row.status != Status::kSkipped && !file.IsUnderWay(row)) {
        newest[row.model] = std::max(newest[row.model], row.logged_micros);
      }
    }
    // A run that overlapped this one may have come to a model later.
    std::erase_if(models, [&](const std::string& model) {
      return newest.contains(model) && newest[model] >= file_end && file_end > 0;
    });
    return models.empty();
  }));
}

std::string RunLog::Query() {
  Json rows = Json::array();
  const LoggedRuns runs = Read();
  for (const ModelResult* row : runs.ended) {
    rows.push_back(row->ToJson());
  }
  return engine::RowsQuery(kRunColumns, rows);
}

void RunLog::Supplant(const Files& files, const std::string& name,
                      const std::vector<const ModelResult*>& rows) const {
  std::vector<std::string> names;
  for (const auto& file : files) {
    names.push_back(file->name);
  }
  std::string text = ToText({{"supplants", names}}) + "\n";
  for (const ModelResult* row : rows) {
    Json line = row->ToJson();
    line["logged_at"] = row->logged_micros;
    text.append(ToText(line)).append("\n");
  }
  if (storage_.PutIfAbsent(PathOf(name), text)) {
    ForEachAtOnce(files.size(), [&](size_t i) {
      storage_.Remove(PathOf(names[i]));
      if (!files[i]->holder.empty()) {
        storage_.Remove(PathOf(files[i]->holder + ".lock"));
      }
    });
  }
}

// Files are supplanted, and not rewritten, since readers keep those that they have read.
void RunLog::EraseErrors(const std::set<std::string>& models) {
  const auto erased = [&](ModelResult row) {
    constexpr std::string_view kCause = " failed: ";
    if (const size_t at = row.reason.find(kCause);
        at != std::string::npos && models.contains(row.model)) {
      row.reason.replace(at + kCause.size(), std::string::npos, kErasedError);
    }
    if (HasTextMark(row.progress) && models.contains(row.model)) {
      row.progress.erase("mark");
      row.reason.clear();
    }
    if (!row.error.empty() && models.contains(row.model)) {
      row.error = kErasedError;
    }
    return row;
  };
  const auto has_error = [&](const std::shared_ptr<const File>& file) {
    return std::ranges::any_of(file->rows, [&](const ModelResult& row) {
      const ModelResult clean = erased(row);
      return clean.error != row.error || clean.reason != row.reason ||
             clean.progress != row.progress;
    });
  };
  const auto lock = storage_.TryLock(PathOf(".lock"));
  if (!lock) {
    throw BusyError("another run is tidying the run log; try again when it has ended");
  }
  Files files = LoadWithoutLeftovers();
  std::erase_if(files, [](const auto& file) { return file->is_under_way; });
  if (std::ranges::none_of(files, has_error)) {
    return;
  }
  // All are written anew, oldest first, so that they keep their order.
  std::vector<Files> groups;
  for (const auto& file : std::views::reverse(files)) {
    if (groups.empty() || !groups.back()[0]->name.ends_with(kRunEnding)) {
      groups.emplace_back();
    }
    groups.back().push_back(file);
  }
  for (const Files& group : groups) {
    std::vector<ModelResult> clean;
    for (const ModelResult* row : RowsOf(group).ended) {
      clean.push_back(erased(*row));
    }
    const bool is_days = group[0]->name.ends_with(kDaysEnding);
    Supplant(group, NewRunId().append(is_days ? kDaysEnding : kMergedEnding), PointersTo(clean));
  }
}

// Removes the files that a crash has left beside one that supplants them.
RunLog::Files RunLog::LoadWithoutLeftovers() {
  Files files = LoadNewestFirst([](const File& /*file*/) { return false; });
  // A long run is not to hold the whole log in memory.
  if (const std::scoped_lock clearing(mutex_); !settled_.empty()) {
    settled_.clear();
  }
  std::set<std::string> supplanted;
  for (const auto& file : files) {
    supplanted.insert(file->supplants.begin(), file->supplants.end());
  }
  for (const auto& file : files) {
    if (supplanted.contains(file->name)) {
      storage_.Remove(PathOf(file->name));
    }
  }
  std::erase_if(files, [&](const auto& file) { return supplanted.contains(file->name); });
  return files;
}

void RunLog::Tidy() {
  const auto is_run = [](const std::string& name) { return name.ends_with(kRunEnding); };
  const std::vector<std::string> listed = storage_.List(folder_, "");
  const auto lock = std::ranges::count_if(listed, is_run) < 2 * ptrdiff_t{kRunFilesKept}
                        ? nullptr
                        : storage_.TryLock(PathOf(".lock"));
  if (!lock) {
    return;
  }
  const Files files = LoadWithoutLeftovers();
  Files old_runs;
  Files oldest;
  size_t run_count = 0;
  int64_t merged_bytes = 0;
  for (const auto& file : files) {
    if (is_run(file->name)) {
      if (++run_count > kRunFilesKept && !file->is_under_way) {
        old_runs.push_back(file);
      }
      continue;
    }
    const bool is_days = file->name.ends_with(kDaysEnding);
    merged_bytes += is_days ? 0 : file->size_bytes;
    if (is_days || merged_bytes > kMostMergedBytes / 2) {
      oldest.push_back(file);
    }
  }
  if (!old_runs.empty()) {
    Supplant(old_runs, NewRunId().append(kMergedEnding), RowsOf(old_runs).ended);
  }
  if (merged_bytes > kMostMergedBytes) {
    const std::vector<ModelResult> sums = SumByDay(RowsOf(oldest).ended);
    Supplant(oldest, NewRunId().append(kDaysEnding), PointersTo(sums));
  }
}

}  // namespace silt::run
