// Keeps asking the server, and shows the overview or the model that the address names.

import { html, update } from "./dom.js";
import { trace } from "./graph.js";
import { modelPage } from "./model.js";
import { overview } from "./overview.js";

const STATES = ["failed", "stale", "blocked", "dropped", "mixed", "running", "new", "ok"];
const PAUSE_MS = 2000;
const [main, search, states, fault] = ["main", "#search", "#states", "#fault"].map((s) => document.querySelector(s));

let project = null;
let view = null;
let onlyState = null;
let pointedAt = null;
let turn = 0;

const chosenModel = () => new URLSearchParams(location.hash.slice(1)).get("model");
const isIn = (state) => (model) => model.state === state || (state === "stale" && model.stale);

async function get(path) {
  const response = await fetch(new URL(path, location.origin + location.pathname)).catch(() => {
    throw new Error("silt does not answer, so what you see may be out of date. Trying again…");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function draw() {
  if (!project) return;
  const { models } = project;
  document.title = [view?.model, project.project, "silt"].filter(Boolean).join(" · ");
  document.querySelector("#project").textContent = project.branch == null ? project.project : `${project.project} · branch ${project.branch}`;
  update(states, STATES.filter((state) => state === onlyState || models.some(isIn(state))).map((state) =>
    html("button", { class: `pill ${state}`, value: state, "aria-pressed": state === onlyState },
      `${models.filter(isIn(state)).length} ${state}`)));
  const shown = models.filter((model) =>
    model.model.toLowerCase().includes(search.value.trim().toLowerCase()) && (!onlyState || isIn(onlyState)(model)));
  update(main, (view ? modelPage(project, view) : overview(project, shown)).filter(Boolean));
  if (pointedAt != null) trace(models, pointedAt);
}

async function refresh() {
  const own = ++turn;
  const name = chosenModel();
  try {
    const next = await get("api/overview");
    const isKnown = next.models.some(({ model }) => model === name);
    const details = isKnown ? await get(`api/model?${new URLSearchParams({ name })}`) : null;
    if (own !== turn) return;
    if (details?.model !== view?.model) {
      main.replaceChildren();
      pointedAt = null;
    }
    [project, view] = [next, details];
    fault.textContent = name == null || isKnown ? "" : `The project has no model ${name}.`;
    draw();
  } catch (error) {
    fault.textContent = error.message;
  }
  fault.hidden = fault.textContent === "";
}

function filter() {
  if (chosenModel() != null) location.hash = "";
  else draw();
}

search.addEventListener("input", filter);
states.addEventListener("click", ({ target }) => {
  onlyState = target.value === onlyState ? null : target.value;
  filter();
});
for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    const name = target.closest(".node")?.dataset.model;
    if (project && name != pointedAt) trace(project.models, (pointedAt = name));
  });
}
window.addEventListener("hashchange", refresh);

for (;;) {
  if (!document.hidden || !project) await refresh();
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
}
