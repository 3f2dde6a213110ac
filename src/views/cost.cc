#include "views/cost.h"

#include <cmath>

#include "engine/index/locate.h"
#include "views/estimates.h"

namespace silt::views {
namespace {

class WorkEstimator {
 public:
  WorkEstimator(const Plan& plan, const Inputs& inputs) : plan_(plan), inputs_(inputs) {}

  Forecast Run(double view_rows) {
    for (const Node* node : plan_.order) {
      const Work before = full_;
      Visit(*node);
      full_ = node->is_repeat ? before : full_;
    }
    const double values = view_rows * Width(*plan_.root);
    const double share = shares_[plan_.root];
    full_.read += values;
    full_.held += 2 * values;
    const double changed = std::min(share, 1.0) * view_rows;
    incremental_.read +=
        share > 0 ? LookedUpValues(changed, changed, view_rows, Width(*plan_.root), 1) : 0;
    incremental_.held += 2 * values * std::min(share, 1.0);
    Work build = full_;
    build.held += state_values_;
    return {incremental_, full_, build, changed_rows_, input_rows_};
  }

 private:
  double Width(const Node& node) const {
    constexpr double kTextWidth = 3;
    double width = 0;
    for (const ColumnId column : node.outputs) {
      const schema::DataType& type = plan_.types.at(column).stored;
      width += type.id == schema::TypeId::kString || type.IsNested() ? kTextWidth : 1;
    }
    return width;
  }

  Estimate Of(const Node& node) const { return EstimateRows(inputs_, node, {}); }
  double ChangedValues(const Node& node) {
    return shares_[&node] * Of(node).rows * (Width(node) + 1);
  }

  // The values in the tables below, or in the state that stands for them.
  double StoredValues(const Node& node) const {
    if (node.kind == Node::Kind::kScan || plan_.HasState(node)) {
      return Of(node).rows * Width(node);
    }
    double values = 0;
    for (const Node* input : node.inputs) {
      values += StoredValues(*input);
    }
    return values;
  }

  // The share of `partner` that is left after pruning by the changes to a column of `changed`.
  double ShareRead(const Node& changed, ColumnId changed_column, const Node& partner,
                   ColumnId partner_column) const {
    const Node* from = ScanBehind(changed, changed_column);
    const Node* to = ScanBehind(partner, partner_column);
    const auto spans =
        to != nullptr ? SpansOf(inputs_.Latest(*to), to->fields.at(partner_column)) : std::nullopt;
    if (from == nullptr || !spans || spans->empty() || inputs_.Changes(*from).empty()) {
      return 1;
    }
    const double range = std::ranges::max(*spans, {}, &FileSpan::greatest).greatest -
                         std::ranges::min(*spans, {}, &FileSpan::least).least + 1;
    // Deleted rows are taken to lie as close together as the added ones do.
    const table::SignedFiles& changes = inputs_.Changes(*from);
    const auto touched = SpansOf(changes.added.files.empty() ? changes.removed : changes.added,
                                 from->fields.at(changed_column));
    double share = touched ? 0 : 1;
    for (const FileSpan& span : touched.value_or(std::vector<FileSpan>())) {
      share += (span.greatest - span.least + 1) / range;
    }
    return std::min(share * (changes.added.files.empty() || changes.removed.files.empty() ? 1 : 2),
                    1.0);
  }

  // The share of `partner` that the other inputs' changes make the join read.
  double ShareReached(const Node& join, const Node& partner) {
    std::optional<double> by_key;
    bool is_reached = false;
    for (const Node* other : join.inputs) {
      if (other == &partner || shares_[other] == 0) {
        continue;
      }
      is_reached = true;
      for (const KeyPair& key : join.keys) {
        for (const auto& [ours, theirs] : {std::pair(key.left, key.right), {key.right, key.left}}) {
          if (other->Offers({ours}) && partner.Offers({theirs})) {
            by_key = std::min(by_key.value_or(1), ShareRead(*other, ours, partner, theirs));
          }
        }
      }
    }
    return is_reached ? by_key.value_or(1) : 0;
  }

  // What it takes to find the `hits` rows that have these keys, among `rows` with `width` values,
  // if a scan would read this share of them.
  static double LookedUpValues(double keys, double hits, double rows, double width, double share) {
    constexpr double kValuesPerProbe = 400;
    constexpr double kValuesPerFoundValue = 8;
    const double scanned = share * rows * width;
    return engine::IndexPays(keys, share * rows)
               ? std::min(scanned, (keys * kValuesPerProbe) + (hits * width * kValuesPerFoundValue))
               : scanned;
  }

  // The share of the rows of `partner` that the changes of `changed` meet. That is their own share,
  // unless they are too few to have so many partners.
  double ShareMet(const Node& join, const Node& changed, const Node& partner) {
    // Statistics do not tell how often a text repeats.
    constexpr double kLeastRowsPerKey = 32;
    Columns columns;
    for (const KeyPair& key : join.keys) {
      for (const auto& [ours, theirs] : {std::pair(key.left, key.right), {key.right, key.left}}) {
        if (changed.Offers({ours}) && partner.Offers({theirs})) {
          columns.push_back(theirs);
        }
      }
    }
    const double share = shares_[&changed];
    if (share == 0 || columns.empty() || &changed == &partner) {
      return share;
    }
    const Estimate estimate = EstimateRows(inputs_, partner, columns);
    const Estimate own = Of(changed);
    const double rows_per_key = std::max(estimate.rows_per_key / estimate.kept, kLeastRowsPerKey);
    return share *
           std::min(1.0, (own.rows / own.kept) * rows_per_key / (estimate.rows / estimate.kept));
  }

  // What it takes to find the rows of `partner` that the other inputs' changes reach.
  double ValuesReached(const Node& join, const Node& partner) {
    const Estimate own = Of(partner);
    const double rows = own.rows / own.kept;
    double keys = 0;
    double hits = 0;
    for (const Node* other : join.inputs) {
      if (other != &partner) {
        keys += shares_[other] * Of(*other).rows;
        hits += ShareMet(join, *other, partner) * rows;
      }
    }
    const bool has_key = std::ranges::any_of(join.keys, [&](const KeyPair& key) {
      return partner.Offers({key.left}) || partner.Offers({key.right});
    });
    const double share = ShareReached(join, partner);
    return has_key ? LookedUpValues(keys, std::max(keys, hits), rows, StoredValues(partner) / rows,
                                    share)
                   : share * StoredValues(partner);
  }

  // Returns the share of its rows that change.
  double VisitJoin(const Node& node) {
    std::vector<const Node*> steps(node.inputs.begin(), node.inputs.end());
    std::ranges::sort(steps, {}, [&](const Node* input) {
      return std::pair(shares_[input] == 0, Of(*input).kept);
    });
    const Node* largest = std::ranges::max(steps, {}, [&](const Node* input) {
      const Estimate estimate = Of(*input);
      return estimate.rows / estimate.kept;
    });
    double share = 0;
    double rows = 0;
    for (const Node* input : steps) {
      const Estimate estimate = Of(*input);
      incremental_.read += ValuesReached(node, *input);
      incremental_.held += ChangedValues(*input);
      full_.joined += estimate.rows * Width(*input);
      share = std::max(share, ShareMet(node, *input, *largest));
      rows = std::max(rows, estimate.rows / estimate.kept);
    }
    for (const Node* input : steps) {
      rows *= Of(*input).kept;
      incremental_.held += input == steps[0] ? 0 : share * rows * (Width(node) + 2);
    }
    if (node.kind == Node::Kind::kSideJoin && node.presence == nullptr) {
      incremental_.held += 3 * ChangedValues(*node.inputs[1]);
    }
    return share;
  }

  // Returns the share of its groups that change.
  double VisitGroups(const Node& node, double share) {
    const Node& input = *node.inputs[0];
    Columns keys;
    std::ranges::transform(node.keys, std::back_inserter(keys), &KeyPair::left);
    const Estimate estimate = EstimateRows(inputs_, input, keys);
    const double pruned = keys.empty() ? 1 : ShareRead(input, keys[0], input, keys[0]);
    const double touched = std::max(
        share, std::min(pruned, 1 - std::exp(-share * std::max(estimate.rows_per_key, 1.0))));
    const bool merges = node.kind == Node::Kind::kAggregate &&
                        std::ranges::count(node.calls, Call::Merge::kNever, &Call::merge) == 0;
    const double values = estimate.rows * Width(input);
    const double groups = touched * estimate.rows / std::max(estimate.rows_per_key, 1.0);
    if (plan_.HasState(node)) {
      const double state = Of(node).rows * Width(node);
      state_values_ += state;
      full_.grouped += state;
      incremental_.read +=
          share > 0 ? LookedUpValues(groups, groups, Of(node).rows, Width(node), pruned) : 0;
      incremental_.joined += share * values;
      incremental_.held += 5 * touched * state;
    }
    if (!merges && share > 0) {
      const double passes = node.kind == Node::Kind::kWindow && &node != plan_.keyed_window ? 2 : 1;
      incremental_.read += passes * LookedUpValues(groups, touched * estimate.rows, estimate.rows,
                                                   StoredValues(input) / estimate.rows, pruned);
      incremental_.held += passes * touched * values;
    }
    (merges ? full_.joined : full_.held) += values;
    return std::min(2 * touched, 2.0);
  }

  void Visit(const Node& node) {
    double share = 0;
    for (const Node* input : node.inputs) {
      share = std::max(share, shares_[input]);
    }
    if (node.kind == Node::Kind::kScan) {
      const table::SignedFiles& changes = inputs_.Changes(node);
      const double rows = Of(node).rows;
      const double read = CountRows(changes.added) + CountRows(changes.removed);
      const double copied = std::min(2.0 * static_cast<double>(changes.copied_rows), read);
      share = (read - copied) / rows;
      full_.read += rows * Width(node);
      incremental_.read += read * Width(node);
      incremental_.joined += copied * Width(node);
      changed_rows_ += read - copied;
      input_rows_ += rows;
    } else if (node.kind == Node::Kind::kFilter && node.predicates[0].reads_clock) {
      constexpr double kAssumedShare = 0.01;
      share += kAssumedShare;
      incremental_.read += kAssumedShare * StoredValues(node);
    } else if (node.kind == Node::Kind::kJoin || node.kind == Node::Kind::kSideJoin) {
      share = VisitJoin(node);
    } else if (node.kind == Node::Kind::kAggregate || node.kind == Node::Kind::kWindow) {
      share = VisitGroups(node, share);
    }
    shares_[&node] = std::min(share, 2.0);
  }

  const Plan& plan_;
  const Inputs& inputs_;
  Work incremental_;
  Work full_;
  double state_values_ = 0;
  double changed_rows_ = 0;
  double input_rows_ = 0;
  // Of each node's rows that change.
  std::map<const Node*, double> shares_;
};

double SecondsOf(Timings::Way way, const Forecast& forecast) {
  const std::array ways = {&forecast.incremental, &forecast.full, &forecast.build};
  return ways.at(static_cast<size_t>(way))->Seconds() + 1e-9;
}

std::string KeyOfWay(Timings::Way way) {
  constexpr std::array kNames = {"incremental", "full", "build"};
  return kNames.at(static_cast<size_t>(way));
}

}  // namespace

double Work::Seconds() const {
  return 1e-9 * ((3 * read) + (2 * joined) + (40 * held) + (20 * grouped));
}

Forecast EstimateWork(engine::Session& session, const Plan& plan, Inputs& inputs,
                      double view_rows) {
  constexpr double kLeastSeconds = 0.1;
  const Forecast rough = WorkEstimator(plan, inputs).Run(view_rows);
  const double incremental = rough.incremental.Seconds();
  if (rough.full.Seconds() < kLeastSeconds ||
      (incremental > 0 && incremental < rough.full.Seconds() / 8)) {
    return rough;
  }
  SampleFilters(session, plan, inputs);
  return WorkEstimator(plan, inputs).Run(view_rows);
}

// By the past refresh that was most alike in its work. A build tells only how fast the machine is,
// and so counts for both ways or for neither.
double Timings::Seconds(Way way, const Forecast& forecast) const {
  const double wanted = SecondsOf(way, forecast);
  const auto samples_of = [&](Way known) {
    return record_.is_object() ? record_.value(KeyOfWay(known), Json()) : Json();
  };
  const Way other = way == Way::kFull ? Way::kIncremental : Way::kFull;
  Json samples = samples_of(way).empty() ? samples_of(Way::kBuild) : samples_of(way);
  if (samples.empty() || (samples_of(way).empty() && samples_of(other).empty())) {
    return wanted;
  }
  // Of two that are alike, the later counts.
  std::ranges::reverse(samples.get_ref<Json::array_t&>());
  const Json nearest = std::ranges::min(samples, {}, [&](const Json& sample) {
    return std::round(std::abs(std::log(sample[0].get<double>() / wanted)));
  });
  return wanted * nearest[1].get<double>() / nearest[0].get<double>();
}

void Timings::Add(Way way, const Forecast& forecast, double seconds) {
  // Shorter times, and those of next to no work, are mostly the fixed cost of statements and of the
  // storage.
  constexpr double kLeastSeconds = 0.25;
  constexpr double kLeastForecast = 0.02;
  constexpr size_t kMostSamples = 8;
  if (way != Way::kIncremental) {
    DoubtIncremental();
  }
  if (seconds < kLeastSeconds || SecondsOf(way, forecast) < kLeastForecast) {
    return;
  }
  Json& samples = record_[KeyOfWay(way)];
  samples.push_back({SecondsOf(way, forecast), seconds});
  if (samples.size() > kMostSamples) {
    samples.erase(0);
  }
}

// Following is not timed while it is not chosen, so one slow refresh would rule it out for good.
// With each recomputation, what it took beyond its forecast counts for less.
void Timings::DoubtIncremental() {
  constexpr double kFading = 0.8;
  if (record_.is_object() && record_.contains(KeyOfWay(Way::kIncremental))) {
    for (Json& sample : record_[KeyOfWay(Way::kIncremental)]) {
      const double seconds = sample[1];
      sample[1] = std::max(kFading * seconds, std::min(seconds, sample[0].get<double>()));
    }
  }
}

}  // namespace silt::views
