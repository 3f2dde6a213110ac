// The only way by which anything enters the page. Strings become text nodes, and never markup.

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of present(children)) node.append(child);
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A node is known by its tag, its `data-key`, and its place among the siblings that share both.
function byIdentity(nodes) {
  const counts = new Map();
  return new Map(nodes.map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return [`${counts.get(kind)} ${kind}`, node];
  }));
}

function patch(old, next) {
  if (old.isEqualNode(next)) return;
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = next.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  update(old, [...next.childNodes]);
}

// Makes the parent's children equal to the given nodes. It keeps and changes the nodes that are there
// already, so that focus, scrolling, selected text and a click under way all outlast an update.
export function update(parent, children) {
  const old = byIdentity([...parent.childNodes]);
  const wanted = byIdentity(present(children));
  for (const [identity, node] of old) if (!wanted.has(identity)) node.remove();
  let place = parent.firstChild;
  for (const [identity, next] of wanted) {
    const node = old.get(identity) ?? next;
    if (node !== next) patch(node, next);
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}
