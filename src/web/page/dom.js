// The only way by which anything enters the page. Strings become text nodes, and never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes only what differs, so that scrolling, focus and selected text outlast an update.
export function update(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, i) => {
    if (i >= old.length) parent.append(child);
    else if (old[i].isEqualNode(child)) return;
    else if (child.nodeType === Node.ELEMENT_NODE && old[i].cloneNode().isEqualNode(child.cloneNode()))
      update(old[i], [...child.childNodes]);
    else old[i].replaceWith(child);
  });
  old.slice(children.length).forEach((child) => child.remove());
}

export const linkTo = (model) => `#${new URLSearchParams({ model })}`;
export const modelLink = (model) => html("a", { href: linkTo(model) }, model);
export const pill = (state) => html("span", { class: `pill ${state}` }, state);

export const section = (style, title, note, ...children) =>
  html("section", { class: style, "aria-label": title },
    html("h2", {}, title, note ? html("small", {}, note) : null), children);

// Each column is its heading, its style, and the function that gives a row's cell.
export const table = (rows, columns) =>
  html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([name, style]) =>
      html("th", { class: style === "number" ? style : "" }, name)))),
    html("tbody", {}, rows.map((row) =>
      html("tr", {}, columns.map(([, style, cell]) => html("td", { class: style }, cell(row)))))));
