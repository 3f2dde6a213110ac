// The pieces that both the overview and a model's page are made of.

import { address, linkTo, linkWith } from "./address.js";
import { html } from "./dom.js";
import { count } from "./format.js";

// Lines may break after its dots and underscores, so that a long name is never cut.
export const breakable = (name) => name.split(/(?<=[._])/).map((part, i) => [i > 0 && html("wbr"), part]);

export const modelLink = (model) => html("a", { href: linkTo(model) }, breakable(model));
export const pill = (state) => html("span", { class: `pill ${state}` }, state);
export const pills = (model) => html("span", { class: "pills" }, model.states.map(pill));

// A value with a remark beneath it.
export const noted = (value, note) => [value, note && html("small", { class: "note" }, note)];

export const section = (style, title, note, ...children) =>
  html("section", { class: style, "aria-label": title, "data-key": title },
    html("header", {}, html("h2", {}, title), note && html("small", {}, note)),
    html("div", { class: "body" }, children));

// Each column is its heading, its style, and the function that gives a row's cell. With `keyOf`, a
// row keeps its element when others come and go.
export const table = (rows, columns, keyOf = () => "") =>
  html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([name, style]) =>
      html("th", { class: style === "number" ? style : "" }, name)))),
    html("tbody", {}, rows.map((row) =>
      html("tr", { "data-key": keyOf(row) }, columns.map(([, style, cell]) => html("td", { class: style }, cell(row)))))));

// Says which part of a list is shown, and links to the rest through this parameter of the address.
export function pager(parameter, { number, size, total }) {
  if (total <= size) return null;
  const last = Math.ceil(total / size);
  const link = (label, page) => html("a", {
    href: linkWith({ [parameter]: Math.min(Math.max(page, 1), last) }),
    "aria-disabled": page < 1 || page > last || page === number,
  }, label);
  return html("span", { class: "pager" },
    html("span", {}, `${count((number - 1) * size + 1)}–${count(Math.min(number * size, total))} of ${count(total)}`),
    link("First", 1), link("Previous", number - 1), link("Next", number + 1), link("Last", last));
}

// For a list that the server sends whole: the items on the chosen page, and their pager.
export function paged(parameter, items, size) {
  const number = Math.max(Math.min(Number.parseInt(address().get(parameter)) || 1, Math.ceil(items.length / size)), 1);
  return [items.slice((number - 1) * size, number * size), pager(parameter, { number, size, total: items.length })];
}

// A value from a table. Of a long one, the server sends the start until it is asked for all.
export function value(cell) {
  if (cell == null) return html("i", { class: "faint" }, "NULL");
  if (cell.id == null) return cell.text;
  return [cell.text, "… ", html("a", { href: linkWith({ whole: cell.id }) }, `Show all ${count(cell.length)} characters`)];
}
