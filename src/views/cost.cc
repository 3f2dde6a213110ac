#include "views/cost.h"

#include <cmath>

#include "views/estimates.h"

namespace silt::views {
namespace {

// Relative to reading one value from a file.
constexpr double kHoldCost = 6;  // Of a changed value that is hashed and put in a temporary table.
constexpr double kStateCost = 25;  // Of a value that is merged into state and written.
constexpr double kTextCost = 3;
constexpr double kSecondsPerValue = 5e-9;

class WorkEstimator {
 public:
  WorkEstimator(const Plan& plan, const Inputs& inputs) : plan_(plan), inputs_(inputs) {}

  Work Run(double view_rows) {
    for (const Node* node : plan_.order) {
      Visit(*node);
    }
    const double width = Width(*plan_.root);
    work_.full += view_rows * width * kHoldCost * 2;
    work_.incremental += shares_[plan_.root] > 0 ? view_rows * width : 0;
    if (plan_.keyed_window != nullptr) {
      work_.incremental += view_rows * width * kHoldCost * 2 * shares_[plan_.root];
    }
    return work_;
  }

 private:
  double Width(const Node& node) const {
    double width = 0;
    for (const ColumnId column : node.outputs) {
      const delta::DataType& type = plan_.types.at(column).stored;
      width += type.id == delta::TypeId::kString || type.IsNested() ? kTextCost : 1;
    }
    return width;
  }

  double RowsOf(const Node& node) const { return EstimateRows(inputs_, node, {}).rows; }

  // The values in the tables below, or in the state that stands for them.
  double ReadingCost(const Node& node) const {
    if (node.kind == Node::Kind::kScan || plan_.HasState(node)) {
      return RowsOf(node) * Width(node);
    }
    double cost = 0;
    for (const Node* input : node.inputs) {
      cost += ReadingCost(*input);
    }
    return cost;
  }

  // The share of `partner` that is left after pruning by the changes to a column of `changed`.
  double ShareRead(const Node& changed, ColumnId changed_column, const Node& partner,
                   ColumnId partner_column) const {
    const Node* from = ScanBehind(changed, changed_column);
    const Node* to = ScanBehind(partner, partner_column);
    const auto spans =
        to != nullptr ? SpansOf(inputs_.Latest(*to), to->fields.at(partner_column)) : std::nullopt;
    if (from == nullptr || !spans || inputs_.Changes(*from).empty()) {
      return 1;
    }
    std::vector<FileSpan> touched;
    for (const auto* spec : {&inputs_.Changes(*from).added, &inputs_.Changes(*from).removed}) {
      const auto some = SpansOf(*spec, from->fields.at(changed_column));
      if (!some) {
        return 1;
      }
      touched.insert(touched.end(), some->begin(), some->end());
    }
    double all = 1;
    double read = 0;
    for (const FileSpan& span : *spans) {
      all += span.rows;
      const auto overlaps = [&](const FileSpan& other) {
        return other.least <= span.greatest && span.least <= other.greatest;
      };
      read += std::ranges::any_of(touched, overlaps) ? span.rows : 0;
    }
    return read / all;
  }

  void Read(double cost) {
    constexpr double kBytesPerValue = 3;
    work_.incremental += cost;
    work_.bytes += static_cast<int64_t>(cost * kBytesPerValue);
  }

  void VisitJoin(const Node& node) {
    double changed_rows = 0;
    for (const Node* input : node.inputs) {
      changed_rows = std::max(changed_rows, shares_[input] * RowsOf(*input));
    }
    for (const Node* partner : node.inputs) {
      double share = 0;
      for (const Node* other : node.inputs) {
        double reached = other != partner && shares_[other] > 0 ? 1 : 0;
        for (const KeyPair& key : node.keys) {
          for (const auto& [ours, theirs] :
               {std::pair(key.left, key.right), {key.right, key.left}}) {
            if (reached > 0 && other->Offers({ours}) && partner->Offers({theirs})) {
              reached = std::min(reached, ShareRead(*other, ours, *partner, theirs));
            }
          }
        }
        share = std::max(share, reached);
      }
      Read(share * ReadingCost(*partner));
      work_.incremental += changed_rows * (Width(node) + 2) * kHoldCost;
    }
  }

  // Returns the share of its groups that have changed.
  double VisitGroups(const Node& node, double share) {
    const Node& input = *node.inputs[0];
    Columns keys;
    std::ranges::transform(node.keys, std::back_inserter(keys), &KeyPair::left);
    const Estimate estimate = EstimateRows(inputs_, input, keys);
    const double groups = keys.empty() ? 1 : estimate.rows / std::max(estimate.rows_per_key, 1.0);
    const double touched = std::min(1.0, share * std::max(estimate.rows_per_key, 1.0));
    const double pruned = keys.empty() ? 1 : ShareRead(input, keys[0], input, keys[0]);
    const bool merges = node.kind == Node::Kind::kAggregate &&
                        std::ranges::count(node.calls, Call::Merge::kNever, &Call::merge) == 0;
    if (plan_.HasState(node)) {
      const double state =
          (node.kind == Node::Kind::kAggregate ? groups : estimate.rows) * Width(node);
      work_.building_state += state * kHoldCost;
      work_.incremental += share > 0 ? state * (pruned + (touched * kStateCost)) : 0;
    }
    if (!merges && share > 0) {
      Read(pruned * ReadingCost(input) *
           (node.kind == Node::Kind::kWindow && &node != plan_.keyed_window ? 2 : 1));
      work_.incremental += touched * estimate.rows * Width(input) * kHoldCost;
    }
    work_.full += estimate.rows * Width(input) * (merges ? 1 : kHoldCost);
    return touched;
  }

  void Visit(const Node& node) {
    double share = 0;
    for (const Node* input : node.inputs) {
      share += shares_[input];
    }
    if (node.kind == Node::Kind::kScan) {
      const double rows = RowsOf(node);
      const double changed =
          CountRows(inputs_.Changes(node).added) + CountRows(inputs_.Changes(node).removed);
      share = changed / rows;
      work_.full += rows * Width(node);
      Read(changed * Width(node));
      work_.incremental += changed * Width(node) * kHoldCost;
      work_.changed_rows += changed;
      work_.input_rows += rows;
    } else if (node.kind == Node::Kind::kFilter && node.predicates[0].reads_clock) {
      constexpr double kAssumedShare = 0.01;
      share += kAssumedShare;
      Read(kAssumedShare * ReadingCost(node));
    } else if (node.kind == Node::Kind::kJoin || node.kind == Node::Kind::kSideJoin) {
      VisitJoin(node);
      for (const Node* input : node.inputs) {
        work_.full += RowsOf(*input) * 2;
      }
    } else if (node.kind == Node::Kind::kAggregate || node.kind == Node::Kind::kWindow) {
      share = VisitGroups(node, share);
    }
    shares_[&node] = std::min(share, 2.0);
  }

  const Plan& plan_;
  const Inputs& inputs_;
  Work work_;
  // Of each node's rows that change.
  std::map<const Node*, double> shares_;
};

double WorkOf(Timings::Way way, const Work& work) {
  if (way == Timings::Way::kIncremental) {
    return work.incremental;
  }
  return work.full + (way == Timings::Way::kBuild ? work.building_state : 0);
}

std::string KeyOfWay(Timings::Way way) {
  constexpr std::array kNames = {"incremental", "full", "build"};
  return kNames.at(static_cast<size_t>(way));
}

}  // namespace

Work EstimateWork(const Plan& plan, const Inputs& inputs, double view_rows) {
  return WorkEstimator(plan, inputs).Run(view_rows);
}

// By the past refresh that was most alike in its work. One of another way tells at least how fast
// the machine is.
double Timings::Seconds(Way way, const Work& work) const {
  const double wanted = WorkOf(way, work) + 1;
  for (const Way known : {way, Way::kBuild}) {
    const Json samples = record_.is_object() ? record_.value(KeyOfWay(known), Json()) : Json();
    const auto distance = [&](const Json& sample) {
      return std::abs(std::log(sample[0].get<double>() / wanted));
    };
    if (!samples.empty()) {
      const Json nearest = std::ranges::min(samples, {}, distance);
      return wanted * nearest[1].get<double>() / nearest[0].get<double>();
    }
  }
  return wanted * kSecondsPerValue;
}

void Timings::Add(Way way, const Work& work, double seconds) {
  // Shorter times are mostly the fixed cost of statements.
  constexpr double kLeastSeconds = 0.25;
  constexpr size_t kMostSamples = 8;
  if (seconds < kLeastSeconds) {
    return;
  }
  Json& samples = record_[KeyOfWay(way)];
  samples.push_back({WorkOf(way, work) + 1, seconds});
  if (samples.size() > kMostSamples) {
    samples.erase(0);
  }
}

}  // namespace silt::views
