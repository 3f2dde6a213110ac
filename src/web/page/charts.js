import { html, svg } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [620, 170, 52, 8, 22];
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

// The least of 2, 4, 10, 20 and so on that holds the value.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 10].map((step) => step * power).find((step) => step >= value);
}

// A bar for each row, stacked from `series`, which maps a row's fields to their labels.
export function bars(rows, series, labelOf, least) {
  const fields = Object.keys(series);
  const top = ceiling(Math.max(least, ...rows.map((row) => fields.reduce((sum, f) => sum + row[f], 0))));
  const floor = HEIGHT - BOTTOM;
  const scale = (floor - TOP) / top;
  const step = (WIDTH - LEFT) / rows.length;
  const width = Math.min(0.8 * step, 36);
  const grid = [0, top / 2, top].map((value) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: floor - value * scale, y2: floor - value * scale }),
    svg("text", { x: LEFT - 6, y: floor - value * scale + 4, "text-anchor": "end" }, short.format(value)),
  ]);
  const stacks = rows.map((row, i) => {
    const x = LEFT + i * step + (step - width) / 2;
    let y = floor;
    const values = fields.map((f) => `${series[f]}: ${row[f].toLocaleString("en-US")}`);
    return svg("g", {},
      svg("title", {}, [labelOf(row), ...values].join("\n")),
      svg("rect", { x, y: TOP, width, height: floor - TOP }),
      fields.filter((field) => row[field] > 0).map((field) => {
        const height = Math.max(row[field] * scale, 1);
        return svg("rect", { class: field, x, y: (y -= height), width, height });
      }),
      row.status === "failed" && svg("rect", { class: "failed", x, y: floor + 2, width, height: 4 }));
  });
  const legend = { ...series, ...(rows.some((row) => row.status === "failed") && { failed: "run failed" }) };
  return [
    svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" }, grid, stacks,
      svg("text", { x: LEFT, y: HEIGHT - 2 }, labelOf(rows[0])),
      rows.length > 1 && svg("text", { x: WIDTH, y: HEIGHT - 2, "text-anchor": "end" }, labelOf(rows.at(-1)))),
    html("div", { class: "legend" }, Object.entries(legend).map(([style, name]) => html("small", { class: style }, name))),
  ];
}

export const INTERVAL_STYLES = { done: "ok", missing: "stale", "not yet due": "new" };

// The time from a model's start until now, with what is done and what is not. `ranges` are in order.
export function coverage(ranges) {
  const share = (ms) => `${(100 * ms) / (ranges.at(-1).end_ms - ranges[0].start_ms)}%`;
  return svg("svg", { class: "chart", height: 22, role: "img" }, ranges.map((range) =>
    svg("rect", {
      class: INTERVAL_STYLES[range.state], height: 22,
      x: share(range.start_ms - ranges[0].start_ms), width: share(range.end_ms - range.start_ms),
    }, svg("title", {}, `${range.state}: ${range.text}`))));
}
