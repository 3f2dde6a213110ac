// Keeps asking the server, and shows the overview or the model that the address names.

import { address, linkTo, linkWith } from "./address.js";
import { html, update } from "./dom.js";
import { utc } from "./format.js";
import { trace } from "./graph.js";
import { modelPage } from "./model.js";
import { followAddress, go, restorePlace } from "./navigation.js";
import { overview } from "./overview.js";
import { section } from "./parts.js";

const STATES = ["failed", "stale", "blocked", "unreachable", "dropped", "mixed", "running", "new", "ok"];
const PAUSE_MS = 2000;
// A server that is suspended takes requests and never answers, so silence must count as a fault too.
const PATIENCE_MS = 4000;
const GIVE_UP_MS = 60000;
const SILENCE = "silt does not answer.";
const [main, search, states, fault, mistake] =
  ["main", "#search", "#states", "#fault", "#mistake"].map((selector) => document.querySelector(selector));

let project = null;
let heardAt = null; // When that came, by the browser's clock.
let outage = null; // Why it may be out of date.
let answerTimes = []; // How long the last few overviews took. A large project in a bucket is always slow.
let view = null;
let viewTurn = 0;
let isViewAwaited = false;
let pointedAt = null;

const chosenModel = () => address().get("model");
const findModel = (name) => project?.models.find(({ model }) => model === name);

function matches() {
  const [words, state] = [(address().get("q") ?? "").trim().toLowerCase(), address().get("state")];
  return project.models.filter((model) =>
    model.model.toLowerCase().includes(words) && (!state || model.states.includes(state)));
}

function warn(banner, text) {
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = text === "";
}

function drawHeader() {
  document.title = [outage && "out of date", chosenModel(), project.project, "silt"].filter(Boolean).join(" · ");
  document.querySelector("#project").textContent =
    project.branch == null ? project.project : `${project.project} · branch ${project.branch}`;
  const chosen = address().get("state");
  update(states, STATES.map((state) => {
    const count = project.models.filter((model) => model.states.includes(state)).length;
    return (count > 0 || state === chosen) && html("button",
      { class: `pill ${state}`, value: state, "data-key": state, "aria-pressed": state === chosen }, `${count} ${state}`);
  }));
  const shown = project.is_partial ? "Only the models that could be read are shown." : "It is shown as it was before.";
  warn(mistake, project.mistake == null ? "" : `The project has a mistake. ${shown}\n${project.mistake}`);
}

function draw() {
  const age = project ? `\nWhat you see is from ${utc(project.now_ms)} UTC, and may be out of date.` : "";
  warn(fault, outage == null ? "" : `${outage}${age} Trying again…`);
  document.body.classList.toggle("outdated", outage != null);
  if (!project) return;
  drawHeader();
  // Times go on ageing while the server is silent.
  const now = project.now_ms + (outage == null ? 0 : Date.now() - heardAt);
  const name = chosenModel();
  const details = view?.model === name ? view : null;
  if (name == null) update(main, overview(project.models, matches(), now));
  else if (findModel(name)) update(main, modelPage(project.models, findModel(name), details, now));
  else update(main, [section("", "Not found", "", html("p", {}, `The project has no model ${name}.`))]);
  if (pointedAt != null) trace(project.models, findModel(pointedAt) && pointedAt);
  restorePlace(details != null || !findModel(name));
}

async function get(path) {
  let response, text;
  try {
    response = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(GIVE_UP_MS) });
    text = await response.text();
  } catch {
    throw new Error(SILENCE);
  }
  if (!response.ok) throw new Error(text.trim());
  return JSON.parse(text);
}

async function refreshOverview() {
  const askedAt = Date.now();
  const usualMs = answerTimes.length > 1 ? Math.min(...answerTimes) : 0;
  const alarm = setTimeout(() => {
    outage ??= SILENCE;
    draw();
  }, PATIENCE_MS + usualMs);
  try {
    project = await get("api/overview");
    [heardAt, outage] = [Date.now(), null];
    answerTimes = [...answerTimes.slice(-2), heardAt - askedAt];
  } catch (error) {
    outage = error.message;
  }
  clearTimeout(alarm);
  draw();
}

// The answer to an earlier call is dropped, since it may be for another model or another page of a list.
async function refreshView() {
  const turn = ++viewTurn;
  const name = chosenModel();
  isViewAwaited = findModel(name) != null;
  if (!isViewAwaited) return;
  const parameters = address();
  parameters.delete("model");
  parameters.set("name", name);
  const answer = await get(`api/model?${parameters}`).catch((error) =>
    ({ ...(view?.model === name && view), model: name, faults: error.message === SILENCE ? [] : [error.message] }));
  if (turn !== viewTurn) return;
  [view, isViewAwaited] = [answer, false];
  draw();
}

function showAddress() {
  const words = address().get("q") ?? "";
  if (search.value !== words) search.value = words;
  pointedAt = null;
  draw();
  refreshView();
}

function filter(changes) {
  go(chosenModel() == null ? linkWith(changes) : `#${new URLSearchParams(changes)}`);
}

followAddress(showAddress);
search.addEventListener("input", () => filter({ q: search.value }));
search.addEventListener("keydown", ({ key, isComposing }) => {
  const words = search.value.trim().toLowerCase();
  if (key !== "Enter" || isComposing || !words || !project) return;
  const found = matches().find(({ model }) => model.toLowerCase() === words) ?? matches()[0];
  if (found) go(linkTo(found.model));
});
states.addEventListener("click", ({ target: { value: state } }) => {
  if (state) filter({ state: state === address().get("state") ? "" : state });
});
for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    const name = target.closest(".node")?.dataset.model;
    if (project && name != pointedAt) trace(project.models, (pointedAt = name));
  });
}
setInterval(() => outage != null && draw(), PAUSE_MS);

showAddress();
for (;;) {
  if (!document.hidden || !project) {
    await refreshOverview();
    // A model that is slow to read must not hold up the states.
    if (!isViewAwaited) refreshView();
  }
  await new Promise((resume) => {
    setTimeout(resume, PAUSE_MS);
    document.onvisibilitychange = resume;
  });
}
