#include "sources/databases/binlog_segment.h"

#include <cstring>

#include "base/strings.h"
#include "table/change.h"

namespace silt::sources::databases {
namespace {

std::vector<std::shared_ptr<Spool>> NotesIn(const BinlogSegments& segments, size_t share) {
  std::vector<std::shared_ptr<Spool>> spools;
  for (const auto& segment : segments) {
    if (const auto& notes = segment->shares.at(share).notes) {
      spools.push_back(notes);
    }
  }
  return spools;
}

}  // namespace

BinlogReplay::BinlogReplay(BinlogSegments segments, size_t share, BinlogPlace start,
                           std::optional<GtidSet> applied)
    : segments_(std::move(segments)),
      share_(share),
      start_(std::move(start)),
      applied_(std::move(applied)),
      notes_(NotesIn(segments_, share)) {}

const BinlogSegment& BinlogReplay::SegmentOf(const BinlogBegin& begin) const {
  return **std::ranges::find(segments_, begin.segment, &BinlogSegment::id);
}

BinlogPlace BinlogReplay::PlaceOf(const BinlogBegin& begin) const {
  return {SegmentOf(begin).files.at(begin.file), begin.offset};
}

bool BinlogReplay::IsPassedOver(const BinlogBegin& begin, ChangeBuffer& changes) {
  if (PlaceOf(begin) < start_) {
    return true;
  }
  if (begin.number == 0 && applied_) {
    changes.Spoil("the log of the new server has a transaction without a GTID");
  }
  has_anonymous_ = has_anonymous_ || begin.number == 0;
  last_ = begin;
  return begin.number != 0 && applied_ &&
         applied_->Has(SegmentOf(begin).gtids.at(begin.run).source, begin.number, begin.number);
}

BinlogPlace BinlogReplay::Read(const BinlogPlace& end, ChangeBuffer& changes) {
  has_anonymous_ = false;
  bool is_passed_over = false;
  while (!changes.is_spoiled()) {
    if (next_) {
      if (PlaceOf(*next_) >= end || changes.is_full()) {
        break;
      }
      is_passed_over = IsPassedOver(*std::exchange(next_, std::nullopt), changes);
    }
    const auto message = notes_.Next();
    if (!message) {
      break;
    }
    if (const auto note = static_cast<BinlogNote>(message->at(0)); note == BinlogNote::kBegin) {
      std::memcpy(&next_.emplace(), message->data() + 1, sizeof(BinlogBegin));
    } else if (!is_passed_over) {
      Apply(note, message->substr(1), changes);
    }
  }
  if (!prepared_.empty()) {
    changes.Spoil("an XA transaction, which may yet be rolled back, has changed it");
  }
  return next_ ? std::min(PlaceOf(*next_), end) : end;
}

// The rows of an XA transaction are logged when it is prepared, and its end may come much later.
void BinlogReplay::Apply(BinlogNote note, std::string_view text, ChangeBuffer& changes) {
  line_ = text;
  switch (note) {
    case BinlogNote::kColumns:
      return changes.SetColumns(
          SegmentOf(*last_).shares[share_].layouts.at(ParseInteger(text).value()));
    case BinlogNote::kInsert:
      return changes.Add(line_, table::kInsert, changes.NextChange());
    case BinlogNote::kDelete:
      return changes.Add(line_, table::kDelete, changes.NextChange());
    case BinlogNote::kPreimage:
      return changes.Add(line_, table::kPreimage, changes.NextChange());
    case BinlogNote::kPostimage:
      return changes.Add(line_, table::kPostimage, changes.sequence());
    case BinlogNote::kTruncate:
      return changes.Truncate();
    case BinlogNote::kMiss:
      return changes.Miss(line_);
    case BinlogNote::kSpoil:
      return changes.Spoil(line_);
    case BinlogNote::kXaPrepare:
      prepared_.insert(line_);
      return;
    case BinlogNote::kXaCommit:
      if (prepared_.erase(line_) == 0) {
        changes.Miss("an XA transaction that was prepared earlier has committed");
      }
      return;
    case BinlogNote::kXaRollback:
      if (prepared_.erase(line_) > 0) {
        changes.Spoil("the log has changes to it that were rolled back");
      }
      return;
    default:
      throw Error("{}", text);
  }
}

bool BinlogReplay::AddGtids(GtidSet& gtids) const {
  if (!last_ || last_->number == 0) {
    return !has_anonymous_;
  }
  for (const auto& segment : segments_) {
    for (size_t i = 0; i < segment->gtids.size(); ++i) {
      const BinlogSegment::GtidRun& run = segment->gtids[i];
      const bool is_last = segment->id == last_->segment && i == last_->run;
      gtids.Add(run.source, run.first, is_last ? last_->number : run.last);
      if (is_last) {
        return !has_anonymous_;
      }
    }
  }
  return false;
}

}  // namespace silt::sources::databases
